#include "hook/gres_order.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "core/error.hpp"
#include "core/hostlist.hpp"
#include "core/text.hpp"

namespace shakedown::hook {
namespace {

using Devices = std::vector<GpuState>;

struct DeviceFile {
  std::string path;
  /// Where the -1 is in its Links, which is where the GPU itself is.
  std::ptrdiff_t links_place = std::numeric_limits<std::ptrdiff_t>::max();
};

struct NodeGres {
  std::string autodetect;
  std::vector<DeviceFile> files;
};

void add_files(NodeGres& gres, const ConfLine& line) {
  if (line.contains("multiplefiles")) throw RunError("gres.conf divides the GPUs with MultipleFiles");
  if (!line.contains("file")) return;
  const Strings links = split(conf_value(line, "links"), ',');
  for (const std::string& path : expand_hostlist(line.at("file"))) {
    DeviceFile file{.path = path};
    if (!links.empty()) file.links_place = std::ranges::find(links, "-1") - links.begin();
    gres.files.push_back(std::move(file));
  }
}

NodeGres gres_of(const std::vector<ConfLine>& gres_conf, const std::string& node) {
  NodeGres gres;
  std::string default_autodetect;
  for (const ConfLine& line : gres_conf) {
    const bool names_nodes = line.contains("nodename");
    if (names_nodes && !conf_lists(line, "nodename", node)) continue;
    if (line.contains("autodetect"))
      (names_nodes ? gres.autodetect : default_autodetect) = to_lower(line.at("autodetect"));
    if (to_lower(conf_value(line, "name")) == "gpu") add_files(gres, line);
  }
  if (gres.autodetect.empty()) gres.autodetect = default_autodetect;
  if (gres.autodetect == "off") gres.autodetect.clear();
  std::ranges::sort(gres.files, [](const DeviceFile& left, const DeviceFile& right) {
    if (left.links_place != right.links_place) return left.links_place < right.links_place;
    return NaturalOrder()(left.path, right.path);
  });
  return gres;
}

GpuState device_of(const DeviceFile& file, const node::GpuInventory& inventory) {
  // The sandbox's files for stand-in GPUs are gpu0 and so on.
  const std::string name = Path(file.path).filename();
  const std::string_view prefix = inventory.simulated && name.starts_with("gpu") ? "gpu" : "nvidia";
  const auto minor = name.starts_with(prefix) ? parse_integer(name.substr(prefix.size())) : std::nullopt;
  if (!minor) return {.unknown = fmt::format("gres.conf's {} is not an NVIDIA device file", file.path)};
  const auto found =
      std::ranges::find_if(inventory.devices, [&](const GpuState& gpu) { return gpu.minor_number == minor; });
  if (found != inventory.devices.end()) return *found;
  return {.unknown = fmt::format("NVML does not show {}, which may be lost", file.path)};
}

bool is_in_nvml_order(const Devices& devices) {
  return std::ranges::is_sorted(devices, {}, [](const GpuState& gpu) { return gpu.info.index; });
}

bool is_in_file_order(const Devices& devices) { return std::ranges::is_sorted(devices, {}, &GpuState::minor_number); }

// The node's GPUs as Slurm numbers them.
Devices slurm_order(const NodeGres& gres, const node::GpuInventory& inventory) {
  Devices devices = gres.files.empty() ? inventory.devices : Devices();
  for (const DeviceFile& file : gres.files) devices.push_back(device_of(file, inventory));
  if (!gres.files.empty() && gres.autodetect.empty()) return devices;

  // From here on a GPU's place depends on the others, so none may be missing.
  if (gres.files.empty() && inventory.has_uncounted_gpus) throw RunError("NVML shows fewer GPUs than the driver has");
  for (const GpuState& gpu : devices) {
    if (!gres.files.empty() && !gpu.minor_number) throw RunError(gpu.unknown);
  }
  if (gres.autodetect == "nvml") {
    std::ranges::sort(devices, {}, [](const GpuState& gpu) { return gpu.info.index; });
  } else if (!is_in_nvml_order(devices) || !is_in_file_order(devices)) {
    throw RunError("the GPUs' device files are not in NVML's order, and gres.conf does not show which Slurm follows");
  }
  return devices;
}

}  // namespace

Devices gpus_of_job(const std::string& slurm_gpus, const node::GpuInventory& inventory,
                    const std::vector<ConfLine>& gres_conf, const std::string& node) {
  if (slurm_gpus.empty()) return {};
  if (inventory.devices.empty()) throw RunError("NVML shows no GPU");
  if (std::ranges::any_of(inventory.devices, &GpuState::mig_enabled)) {
    throw RunError("a GPU is in MIG mode, so Slurm numbers slices and not GPUs");
  }
  const Devices numbered = slurm_order(gres_of(gres_conf, node), inventory);
  Devices chosen;
  for (const std::string& word : split(slurm_gpus, ',')) {
    const std::int64_t place = parse_integer(word).value_or(-1);
    if (place < 0 || place >= std::ssize(numbered)) {
      throw RunError(fmt::format("the node has {}, and none is number {}", count_of(numbered.size(), "GPU"), word));
    }
    chosen.push_back(numbered[static_cast<std::size_t>(place)]);
  }
  return chosen;
}

}  // namespace shakedown::hook
