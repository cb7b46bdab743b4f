#include "hook/gres_order.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <tuple>

#include "core/error.hpp"
#include "core/hostlist.hpp"
#include "core/text.hpp"

namespace shakedown::hook {
namespace {

using Devices = std::vector<GpuState>;

// From this release on, slices have no Links, and so follow the whole GPUs.
constexpr int kSlicesLastRelease = 2311;

struct DeviceFile {
  /// For a slice, the list of its files.
  std::string path;
  /// Where the -1 is in its Links, which is where the GPU itself is.
  std::ptrdiff_t links_place = std::numeric_limits<std::ptrdiff_t>::max();
};

struct NodeGres {
  std::string autodetect;
  std::vector<DeviceFile> files;
};

void add_files(NodeGres& gres, const ConfLine& line) {
  const NodeSet paths =
      line.contains("multiplefiles") ? NodeSet{line.at("multiplefiles")} : expand_hostlist(conf_value(line, "file"));
  const Strings links = split(conf_value(line, "links"), ',');
  for (const std::string& path : paths) {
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

GpuState with_slices(GpuState gpu, std::vector<MigSlice> slices) {
  gpu.info.mig_slices = std::move(slices);
  return gpu;
}

std::optional<std::int64_t> number_after(const std::string& path, std::string_view prefix) {
  const std::string name = Path(path).filename();
  return name.starts_with(prefix) ? parse_integer(name.substr(prefix.size())) : std::nullopt;
}

// The driver lists a slice's file as "gpu0/gi1/ci0/access 13", by the GPU's minor number.
GpuState slice_of(const GpuState& gpu, const NodeSet& paths, const std::string& mig_minors) {
  const Strings lines = split_lines(mig_minors);
  for (const std::string& path : paths) {
    const auto cap = number_after(path, "nvidia-cap");
    for (const MigSlice& slice : gpu.info.mig_slices) {
      const std::string line = fmt::format("gpu{}/gi{}/ci{}/access {}", gpu.minor_number.value_or(-1),
                                           slice.gpu_instance, slice.compute_instance, cap.value_or(-1));
      if (std::ranges::find(lines, line) != lines.end()) return with_slices(gpu, {slice});
    }
  }
  return {.unknown = fmt::format("gres.conf's {} is none of the MIG slices that NVML shows", compress_hostlist(paths))};
}

GpuState device_of(const DeviceFile& file, const node::GpuInventory& inventory, const GresSetup& setup) {
  const NodeSet paths = expand_hostlist(file.path);
  std::optional<std::int64_t> minor;
  for (const std::string& path : paths) {
    if (!minor) minor = number_after(path, "nvidia");
    // The sandbox's files for stand-in GPUs are gpu0 and so on.
    if (!minor && inventory.simulated) minor = number_after(path, "gpu");
  }
  if (!minor) return {.unknown = fmt::format("gres.conf's {} is not an NVIDIA device file", file.path)};
  const auto found =
      std::ranges::find_if(inventory.devices, [&](const GpuState& gpu) { return gpu.minor_number == minor; });
  if (found == inventory.devices.end()) {
    return {.unknown = fmt::format("NVML does not show {}, which may be lost", file.path)};
  }
  return contains(file.path, "nvidia-cap") ? slice_of(*found, paths, setup.mig_minors) : with_slices(*found, {});
}

Devices each_slice_apart(const Devices& gpus) {
  Devices devices;
  for (const GpuState& gpu : gpus) {
    if (gpu.info.mig_slices.empty()) devices.push_back(gpu);
    for (const MigSlice& slice : gpu.info.mig_slices) devices.push_back(with_slices(gpu, {slice}));
  }
  return devices;
}

bool is_slice(const GpuState& device) { return !device.info.mig_slices.empty(); }

// Slurm sorts by device file, and then by a device's own place in its Links.
void sort_as_detected(Devices& devices, const node::GpuInventory& inventory, std::optional<int> slurm_release) {
  if (std::ranges::any_of(devices, is_slice) && !slurm_release) {
    throw RunError("MIG slices are numbered by Slurm's release, which is not known");
  }
  const auto links_place = [&](const GpuState& device) -> std::ptrdiff_t {
    if (!is_slice(device)) return device.info.index;
    if (slurm_release >= kSlicesLastRelease) return std::numeric_limits<std::ptrdiff_t>::max();
    const auto& slices = std::ranges::find(inventory.devices, device.info.pci, [](const GpuState& gpu) {
                           return gpu.info.pci;
                         })->info.mig_slices;
    return std::ranges::find(slices, device.info.mig_slices.front()) - slices.begin();
  };
  const auto place = [&](const GpuState& device) {
    const MigSlice slice = is_slice(device) ? device.info.mig_slices.front() : MigSlice();
    return std::tuple(links_place(device), device.minor_number, slice.gpu_instance, slice.compute_instance);
  };
  std::ranges::sort(devices, {}, place);
}

bool is_in_nvml_order(const Devices& devices) {
  return std::ranges::is_sorted(devices, {}, [](const GpuState& gpu) { return gpu.info.index; });
}

bool is_in_file_order(const Devices& devices) { return std::ranges::is_sorted(devices, {}, &GpuState::minor_number); }

bool is_uuid(const std::string& word) { return word.starts_with("MIG-") || word.starts_with("GPU-"); }

// Drivers before 470 name a slice MIG-GPU-UUID/GI/CI.
bool is_named(const GpuState& device, const std::string& uuid) {
  if (!is_slice(device)) return device.info.uuid == uuid;
  const MigSlice& slice = device.info.mig_slices.front();
  return uuid == slice.uuid ||
         uuid == fmt::format("MIG-{}/{}/{}", device.info.uuid, slice.gpu_instance, slice.compute_instance);
}

GpuState pick_gpu(const std::string& word, const Devices& numbered) {
  if (is_uuid(word)) {
    const auto found = std::ranges::find_if(numbered, [&](const GpuState& device) { return is_named(device, word); });
    return found != numbered.end() ? *found : GpuState{.unknown = fmt::format("NVML does not show {}", word)};
  }
  const std::int64_t place = parse_integer(word).value_or(-1);
  if (place < 0 || place >= std::ssize(numbered)) {
    throw RunError(fmt::format("the node has {}, and none is number {}", count_of(numbered.size(), "GPU"), word));
  }
  return numbered[static_cast<std::size_t>(place)];
}

}  // namespace

bool slurm_manages_gpus(const GresSetup& setup) {
  const NodeGres gres = gres_of(setup.gres_conf, setup.node);
  return !gres.files.empty() || !gres.autodetect.empty();
}

Devices slurm_order(const node::GpuInventory& inventory, const GresSetup& setup) {
  if (inventory.devices.empty()) throw RunError("NVML shows no GPU");
  const NodeGres gres = gres_of(setup.gres_conf, setup.node);
  Devices devices = gres.files.empty() ? each_slice_apart(inventory.devices) : Devices();
  for (const DeviceFile& file : gres.files) devices.push_back(device_of(file, inventory, setup));
  if (!gres.files.empty() && gres.autodetect.empty()) return devices;

  // From here on a GPU's place depends on the others, so none may be missing.
  if (gres.files.empty() && inventory.has_uncounted_gpus) throw RunError("NVML shows fewer GPUs than the driver has");
  const bool has_slices = std::ranges::any_of(devices, &GpuState::mig_enabled);
  for (const GpuState& gpu : devices) {
    if ((!gres.files.empty() && !gpu.minor_number) || (has_slices && !gpu.unknown.empty())) throw RunError(gpu.unknown);
    if (gpu.mig_enabled && !is_slice(gpu)) throw RunError("a GPU is in MIG mode, and its slices are not known");
  }
  if (gres.autodetect == "nvml") {
    sort_as_detected(devices, inventory, setup.slurm_release);
  } else if (has_slices) {
    throw RunError("a GPU is in MIG mode, and gres.conf does not show how Slurm numbers the slices");
  } else if (!is_in_nvml_order(devices) || !is_in_file_order(devices)) {
    throw RunError("the GPUs' device files are not in NVML's order, and gres.conf does not show which Slurm follows");
  }
  return devices;
}

Devices pick_gpus(const std::string& list, const Devices& numbered) {
  Devices chosen;
  for (const std::string& word : split(list, ',')) {
    GpuState device = pick_gpu(word, numbered);
    const auto same_gpu = std::ranges::find_if(
        chosen, [&](const GpuState& gpu) { return !gpu.info.pci.empty() && gpu.info.pci == device.info.pci; });
    if (same_gpu == chosen.end()) {
      chosen.push_back(std::move(device));
    } else if (is_slice(device)) {
      same_gpu->info.mig_slices.push_back(device.info.mig_slices.front());
    }
  }
  return chosen;
}

Devices gpus_of_job(const std::string& list, const node::GpuInventory& inventory, const GresSetup& setup) {
  const bool needs_order = !std::ranges::all_of(split(list, ','), is_uuid);
  return pick_gpus(list, needs_order ? slurm_order(inventory, setup) : each_slice_apart(inventory.devices));
}

std::string job_gpu_list(const std::string& slurm_job_gpus, const std::string& cuda_visible_devices) {
  Strings words = split(slurm_job_gpus, ',');
  const Strings names = split(cuda_visible_devices, ',');
  for (std::size_t place = 0; words.size() == names.size() && place < words.size(); ++place) {
    if (is_uuid(names[place])) words[place] = names[place];
  }
  return join(words, ",");
}

}  // namespace shakedown::hook
