#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "node/gpu_state.hpp"

namespace shakedown::node {

/// What a thread that asks NVML has learnt so far, and where it is, since any call may be its last.
class NvmlProgress {
 public:
  void set(const GpuInventory& inventory);
  void calling(const char* function, std::optional<int> gpu);
  /// With `hung`, it names the call that has not returned.
  [[nodiscard]] GpuInventory get(bool hung) const;

 private:
  mutable std::mutex mutex_;
  GpuInventory inventory_;
  const char* function_ = "dlopen";
  std::optional<int> gpu_;
};

/// Loads NVML, identifies its GPUs and reads the chosen ones. A failure of NVML goes in the inventory. Use
/// `read_gpu_inventory` or `read_gpu_states`, which add the deadline.
void query_nvml(const std::string& library, const Path& root, const GpuChoice& choose, NvmlProgress& progress);

}  // namespace shakedown::node
