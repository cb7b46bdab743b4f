#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/files.hpp"

namespace shakedown::node {

struct PciDevice {
  /// "gpu", "nvswitch" or "nic".
  std::string kind;
  /// dddd:bb:dd.f
  std::string function;
  /// Vendor and device, such as "10de:2330".
  std::string id;
  /// Empty when none is bound.
  std::string driver;
  /// False for a GPU that is still listed, but whose configuration space reads as all ones.
  bool answers = true;
  std::optional<std::int64_t> numa_node;
  std::optional<std::int64_t> width;
  /// The most that both ends of the link can do. A slot may still be wired with fewer lanes.
  std::optional<std::int64_t> width_max;
  std::optional<double> speed_gt_per_s;

  /// dddd:bb:dd
  [[nodiscard]] std::string address() const { return function.substr(0, function.find('.')); }
  [[nodiscard]] bool is_amd() const { return id.starts_with("1002:"); }
};

/// The GPUs, NVSwitches and network cards under `root`, without virtual functions, which come and go.
std::vector<PciDevice> read_pci_devices(const Path& root);

struct RasCounts {
  std::int64_t uncorrected = 0;
  std::int64_t corrected = 0;
  /// Bad data that nothing has used yet.
  std::int64_t deferred = 0;
};

struct AmdGpu {
  std::string pci;
  std::string name;
  std::string serial;
  std::string vbios;
  std::optional<std::int64_t> memory_bytes;
  /// Split into several devices, as MIG does.
  bool partitioned = false;
  /// By block, such as "umc", since the driver was loaded.
  std::map<std::string, RasCounts> ras;
  /// Some block would not give its counts, as during a reset.
  bool ras_unreadable = false;
};

/// Asks the GPU's firmware, so it can hang.
AmdGpu read_amd_gpu(const Path& root, const PciDevice& device);

}  // namespace shakedown::node
