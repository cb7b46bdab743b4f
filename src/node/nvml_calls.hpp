#pragma once

#include <functional>
#include <string>

#include "node/gpu_inventory.hpp"

namespace shakedown::node {

/// Loads NVML and lists its GPUs, passing all that it knows to `report` after each step, since the next may hang.
/// Throws RunError. Use `read_gpu_inventory`, which adds the deadline.
void query_nvml(const std::string& library, const std::function<void(const GpuInventory&)>& report);

}  // namespace shakedown::node
