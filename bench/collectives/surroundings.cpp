#include "bench/collectives/surroundings.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>
#include <memory>

#include "core/process.hpp"
#include "core/site_config.hpp"
#include "node/deadline.hpp"
#include "node/gpu_state.hpp"

namespace shakedown::bench::collectives {
namespace {

constexpr double kPortsDeadlineS = 10;
/// Front-end cards, and the card that manages an HGX board's NVSwitches, are no faster than this.
constexpr double kFrontEndBitsPerS = 100e9;
/// A GPU with several ports has them at no more than this. Faster ones beyond one a GPU serve storage.
constexpr double kPlaneBitsPerS = 200e9;

/// Where cloud providers put a plugin that their network needs.
constexpr std::array kPluginFolders{"opt/amazon/ofi-nccl", "opt/aws-ofi-nccl", "usr/local/gib"};

SiteConfig config_or_defaults() {
  try {
    return site_config();
  } catch (const InputError&) {
    return {};
  }
}

std::string multi_node_domain(const GpuState& gpu) {
  const bool is_set = gpu.fabric_cluster.find_first_not_of("0-") != std::string::npos;
  if (gpu.fabric_state != kFabricCompleted || !is_set || !gpu.fabric_clique) return "";
  return fmt::format("{}.{}", gpu.fabric_cluster, *gpu.fabric_clique);
}

bool reaches_all(const GpuState& gpu, bool all_gpus_take_part) {
  const auto is_active = [](const NvLinkState& link) { return link.active.value_or(false); };
  return gpu.nvlinks && std::ranges::any_of(*gpu.nvlinks, is_active) &&
         (gpu.on_nvswitch.value_or(false) || all_gpus_take_part);
}

std::vector<node::RdmaPort> ports_under(const Path& root) {
  const auto ports = std::make_shared<std::vector<node::RdmaPort>>();
  const bool in_time = node::finishes_within(kPortsDeadlineS, [ports, root] { *ports = node::read_rdma_ports(root); });
  return in_time ? *ports : std::vector<node::RdmaPort>();
}

std::string why_a_plugin(const Nics& nics, const Path& root) {
  const std::string named = environment_value("NCCL_NET_PLUGIN");
  if (named == "none") return "";
  if (!named.empty()) return "NCCL_NET_PLUGIN is " + printable(named);
  if (nics.need_a_plugin) return "the node has EFA devices, which need aws-ofi-nccl";
  for (const char* folder : kPluginFolders) {
    std::error_code ignored;
    if (std::filesystem::exists(root / folder, ignored)) return fmt::format("the node has a plugin in /{}", folder);
  }
  return "";
}

/// The node's facts, one a line, and then three lines for each GPU. The last line is a full stop.
std::string survey_node(int ranks) {
  const SiteConfig config = config_or_defaults();
  const std::string stand_in = environment_value("SHAKEDOWN_NVML_LIBRARY");
  const node::GpuInventory gpus = node::read_gpu_states(stand_in.empty() ? config.nvml_library : stand_in,
                                                        node::kNvmlDeadlineS, config.system_root);
  const int count = static_cast<int>(gpus.devices.size());
  const Nics nics = summarise_nics(ports_under(config.system_root), std::max(count, ranks));
  Strings lines{printable(gpus.unknown), nics.description, nics.are_a_fabric ? "yes" : "",
                nics.bytes_per_s ? fmt::format("{}", *nics.bytes_per_s) : "", why_a_plugin(nics, config.system_root)};
  for (const GpuState& gpu : gpus.devices) {
    if (gpu.time_unix_s == 0) continue;
    lines.insert(lines.end(), {gpu.info.pci, multi_node_domain(gpu), reaches_all(gpu, ranks >= count) ? "yes" : ""});
  }
  return join(lines, "\n") + "\n.";
}

/// Fills in what concerns this rank, and returns its domain.
std::string read_survey(const std::string& survey, const Seat& seat, Surroundings& surroundings) {
  const Strings lines = split(survey, '\n');
  surroundings.nics = {
      .description = lines.at(1), .are_a_fabric = !lines.at(2).empty(), .bytes_per_s = parse_real(lines.at(3))};
  surroundings.plugin_expected = lines.at(4);
  if (!seat.device || seat.backend == "cpu") return "";
  for (std::size_t line = 5; line + 2 < lines.size(); line += 3) {
    if (lines[line] != seat.device->info().pci) continue;
    surroundings.has_nvlink = !lines[line + 2].empty();
    return lines[line + 1];
  }
  // A stand-in that NVML does not know is on a node of its own.
  if (!seat.simulated) {
    surroundings.domains_unknown = fmt::format("NVML on {} does not describe {}{}{}", this_node_name(), seat.component,
                                               lines[0].empty() ? "" : ": ", lines[0]);
  }
  return "";
}

}  // namespace

Nics summarise_nics(std::vector<node::RdmaPort> ports, int gpus) {
  // A port without a PCI address is Soft-RoCE.
  std::erase_if(ports, [](const node::RdmaPort& port) { return !port.is_active() || port.pci.empty(); });
  if (ports.empty()) return {};
  const auto is_ethernet = [](const node::RdmaPort& port) { return port.link_layer == "Ethernet"; };
  const auto is_efa = [](const node::RdmaPort& port) {
    return port.device.starts_with("efa") || port.device.starts_with("rdmap");
  };
  const auto merit = [&](const node::RdmaPort& port) {
    return std::pair(port.rate_bits_per_s.value_or(0), !is_ethernet(port));
  };
  const node::RdmaPort best = std::ranges::max(ports, {}, merit);
  const auto count = static_cast<std::size_t>(std::ranges::count(ports, merit(best), merit));
  const double bits_per_s = best.rate_bits_per_s.value_or(0);
  const auto gpu_count = static_cast<std::size_t>(std::max(gpus, 1));

  const bool efa = is_efa(best) && best.link_layer != "InfiniBand" && !is_ethernet(best);
  Nics nics{.description = count_of(count, efa                 ? "active EFA port"
                                           : is_ethernet(best) ? "active RoCE port"
                                                               : "active InfiniBand port"),
            .are_a_fabric = efa || (bits_per_s > kFrontEndBitsPerS &&
                                    (!is_ethernet(best) || count >= std::max<std::size_t>(gpu_count, 4))),
            .need_a_plugin = efa};
  double ports_per_gpu = static_cast<double>(count) / static_cast<double>(gpu_count);
  if (ports_per_gpu > 1) {
    ports_per_gpu = bits_per_s > kPlaneBitsPerS ? 1 : static_cast<double>(std::bit_floor(count / gpu_count));
  }
  if (bits_per_s > 0 && nics.are_a_fabric) nics.bytes_per_s = ports_per_gpu * bits_per_s / 8;
  return nics;
}

Surroundings survey_surroundings(const Session& session) {
  const mpi::World& world = session.world();
  const Seat& seat = session.seat();
  const bool surveys = world.local_rank() == 0 && seat.backend != "cpu";
  const std::string own_survey = surveys ? survey_node(world.local_size()) : "\n\n\n\n\n.";
  Surroundings surroundings;
  const std::string domain =
      read_survey(session.waiting([&] { return world.node().broadcast(own_survey); }), seat, surroundings);

  const std::string own = join({domain, seat.component, seat.device ? printable(seat.device->info().name) : "",
                                surroundings.domains_unknown, std::to_string(::getpid())},
                               "\n");
  surroundings.domains_unknown.clear();
  for (const std::string& text : session.waiting([&] { return world.all_gather(own); })) {
    const Strings lines = split(text, '\n');
    surroundings.places.push_back({.node = world.node_of_rank().at(surroundings.places.size()),
                                   .domain = lines.at(0),
                                   .component = lines.at(1),
                                   .device = lines.at(2),
                                   .process = parse_integer(lines.at(4)).value_or(0)});
    if (surroundings.domains_unknown.empty()) surroundings.domains_unknown = lines.at(3);
  }
  return surroundings;
}

}  // namespace shakedown::bench::collectives
