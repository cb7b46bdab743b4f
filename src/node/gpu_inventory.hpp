#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/files.hpp"
#include "core/job_record.hpp"

namespace shakedown::node {

struct GpuDevice {
  GpuInfo info;
  /// The N of /dev/nvidiaN, which on many machines is not NVML's index.
  std::optional<int> minor_number;
  bool mig_enabled = false;
  /// Why it could not be identified. Only `info.index` is then certain.
  std::string unknown;
};

struct GpuInventory {
  /// In NVML's order, without those that this process may not open.
  std::vector<GpuDevice> devices;
  /// Why the list may be short. Empty when it is whole, even if it has no GPU.
  std::string unknown;
  /// The driver has GPUs that NVML does not count, so NVML's indices may have shifted since Slurm read them.
  bool has_uncounted_gpus = false;
  std::string driver_version;
  bool simulated = false;
  bool timed_out = false;
};

/// Starting NVML takes several seconds on eight GPUs without persistence mode.
inline constexpr double kNvmlDeadlineS = 30;

/// Asks the NVML in `library`. Never throws, and at the deadline returns what it has. Where NVML is of no use and
/// `root` shows no GPU hardware, there are known to be none.
GpuInventory read_gpu_inventory(const std::string& library, double deadline_s = kNvmlDeadlineS, const Path& root = "/");

}  // namespace shakedown::node
