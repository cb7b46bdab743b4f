#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/files.hpp"
#include "core/gpu_state.hpp"

namespace shakedown::node {

enum class NvmlStatus : std::uint8_t {
  /// It listed the GPUs. One of them may still be lost.
  kAnswered,
  /// The library cannot be loaded, or this Shakedown was built without it.
  kAbsent,
  /// It is there, and refused to start or to count: no driver, or one of another version.
  kFailed,
  /// A call had not returned by the deadline. Its thread is still stuck, so the process should exit with _Exit.
  kHung,
};

struct GpuInventory {
  /// In NVML's order, without those that this process may not open.
  std::vector<GpuState> devices;
  /// Why the list may be short. Empty when it is whole, even if it has no GPU.
  std::string unknown;
  /// The driver has GPUs that NVML does not count, so NVML's indices may have shifted since Slurm read them.
  bool has_uncounted_gpus = false;
  std::string driver_version;
  bool simulated = false;
  NvmlStatus nvml = NvmlStatus::kAnswered;
  /// NVML's number for what went wrong when it failed: 9 is no driver, and 18 a driver of another version.
  int nvml_error = 0;
  /// When it hung, the call, and the index of the GPU if it was about one.
  std::string hung_call;
  std::optional<int> hung_gpu;
};

/// Starting NVML takes several seconds on eight GPUs without persistence mode.
inline constexpr double kNvmlDeadlineS = 30;

/// Identifies the GPUs through the NVML in `library`, and takes no readings. Never throws, and at the deadline returns
/// what it has. Where NVML is of no use and `root` shows no GPU hardware, there are known to be none.
GpuInventory read_gpu_inventory(const std::string& library, double deadline_s = kNvmlDeadlineS, const Path& root = "/");

}  // namespace shakedown::node
