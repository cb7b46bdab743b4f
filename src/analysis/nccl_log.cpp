#include "analysis/nccl_log.hpp"

#include <fmt/core.h>

#include <optional>

namespace shakedown::analysis {
namespace {

std::optional<std::string_view> after(std::string_view text, std::string_view marker) {
  const std::size_t place = text.find(marker);
  if (place == std::string_view::npos) return std::nullopt;
  return trim(text.substr(place + marker.size()));
}

/// What follows "via" in a line such as "Channel 00/0 : 7[7] -> 8[0] [send] via NET/IB/3/GDRDMA".
void read_route(std::string_view route, NcclChoices& choices) {
  if (route.starts_with("P2P/")) {
    choices.paths.insert(contains(route, "/MNNVL") ? NcclPath::kMultiNodeNvlink : NcclPath::kPeerToPeer);
  } else if (route.starts_with("SHM/") || route.starts_with("direct shared memory")) {
    choices.paths.insert(NcclPath::kSharedMemory);
  } else if (route.starts_with("COLLNET/")) {
    choices.paths.insert(NcclPath::kCollNet);
  } else if (route.starts_with("NET/")) {
    choices.paths.insert(NcclPath::kNetwork);
    choices.network = split(route, '/').at(1);
    if (contains(route, "/GDRDMA")) choices.paths.insert(NcclPath::kGpuDirect);
  }
}

Finding wrong_fabric(std::string reason, std::string advice, Status status = Status::kError) {
  return {
      .check = std::string(kWrongFabric), .status = status, .reason = std::move(reason), .advice = std::move(advice)};
}

std::optional<Finding> check_nvlink(const NcclChoices& choices, const FabricExpected& expected) {
  const bool crosses_nodes = choices.uses(NcclPath::kMultiNodeNvlink);
  const bool direct = choices.uses(NcclPath::kPeerToPeer) || crosses_nodes;
  if ((expected.no_nvlink && direct) || (expected.no_multi_node_nvlink && crosses_nodes)) {
    return wrong_fabric("NCCL sent data from GPU to GPU although that was turned off, so the network was not isolated",
                        "Look for an NCCL environment plugin that overrides NCCL_P2P_DISABLE or NCCL_MNNVL_ENABLE.");
  }
  if (!expected.nvlink_only) return std::nullopt;
  const bool over_network = choices.uses(NcclPath::kNetwork);
  if (expected.spans_nodes && over_network) {
    return wrong_fabric(
        fmt::format("NCCL used the network ({}) between nodes of one NVLink domain, so NVLink was not measured",
                    choices.network),
        "Check the IMEX daemon and its channel, NCCL_MNNVL_ENABLE and NCCL_CUMEM_ENABLE.");
  }
  // GPUs that are bridged in pairs rightly mix the two.
  if (!direct && (over_network || choices.uses(NcclPath::kSharedMemory))) {
    return wrong_fabric(fmt::format("NCCL used {} between GPUs that have NVLink, so NVLink was not measured",
                                    over_network ? "the network" : "host memory"),
                        "Check NCCL_P2P_DISABLE and NCCL_P2P_LEVEL, the fabric manager, and that each rank may open "
                        "all of its node's GPUs.");
  }
  return std::nullopt;
}

}  // namespace

void NcclChoices::read(std::string_view line) {
  const auto message = after(line, "NCCL INFO ");
  if (!message) return;
  if (const auto route = after(*message, " via ")) {
    read_route(*route, *this);
  } else if (message->starts_with("Using network ")) {
    network = after(*message, "Using network ").value_or("");
  } else if (const auto loaded = after(*message, "NET/Plugin: Loaded net plugin ")) {
    plugin = loaded->substr(0, loaded->rfind(" (v"));
  } else if (message->starts_with("NVLS comm ")) {
    paths.insert(NcclPath::kNvlinkSharp);
  }
}

bool NcclChoices::has_sockets_as_network() const { return network == "Socket" || network == "FastSocket"; }

std::string NcclChoices::describe() const {
  Strings used;
  if (uses(NcclPath::kPeerToPeer)) used.emplace_back("P2P");
  if (uses(NcclPath::kMultiNodeNvlink)) used.emplace_back("multi-node NVLink");
  if (uses(NcclPath::kNvlinkSharp)) used.emplace_back("NVLS");
  if (uses(NcclPath::kSharedMemory)) used.emplace_back("SHM");
  if (uses(NcclPath::kNetwork)) {
    used.push_back(fmt::format("NET/{}{}", network, uses(NcclPath::kGpuDirect) ? " with GPUDirect RDMA" : ""));
  }
  if (uses(NcclPath::kCollNet)) used.emplace_back("COLLNET");
  if (used.empty() && !network.empty()) used.push_back("network " + network);
  return join(used, ", ") + (plugin.empty() || used.empty() ? "" : "; plugin " + plugin);
}

std::vector<Finding> check_fabric(const NcclChoices& choices, const FabricExpected& expected) {
  std::vector<Finding> findings;
  if (auto finding = check_nvlink(choices, expected)) findings.push_back(std::move(*finding));
  if (!choices.uses(NcclPath::kNetwork)) return findings;

  if (choices.has_sockets_as_network() && !expected.rdma.empty()) {
    findings.push_back(wrong_fabric(
        fmt::format("NCCL used TCP sockets although {}, so the RDMA fabric was not measured", expected.rdma),
        "Check NCCL_IB_DISABLE, NCCL_NET and NCCL_IB_HCA, and that the job has libibverbs and /dev/infiniband. "
        "NCCL_DEBUG=INFO shows what NCCL found.",
        expected.rdma_is_certain ? Status::kError : Status::kWarn));
  }
  // Before 2.21 or so NCCL does not log the loading of a plugin, which then shows only in the network's name.
  const bool is_built_in = choices.network == "IB" || choices.network == "Socket";
  if (!expected.plugin.empty() && is_built_in) {
    findings.push_back(
        {.check = "fabric-plugin-missing",
         .status = Status::kWarn,
         .reason = fmt::format("NCCL used its built-in {} transport although {}{}", choices.network, expected.plugin,
                               choices.plugin.empty() ? "" : "; it loaded " + choices.plugin + " and passed it over"),
         .advice = "Load the site's NCCL plugin as real jobs do: in the profile's modules, or in LD_LIBRARY_PATH."});
  }
  if (choices.network.starts_with("IB") && !choices.uses(NcclPath::kGpuDirect)) {
    findings.push_back({.check = "gpudirect-rdma-unused",
                        .status = Status::kWarn,
                        .reason = "NCCL copied all network traffic through host memory, without GPUDirect RDMA",
                        .advice = "Check dma-buf or nvidia-peermem, NCCL_NET_GDR_LEVEL, and in a virtual machine the "
                                  "topology file."});
  }
  return findings;
}

}  // namespace shakedown::analysis
