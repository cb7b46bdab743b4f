#pragma once

#include <string>

#include "node/gpu_inventory.hpp"

namespace shakedown::node {

/// Like `read_gpu_inventory`, with every reading of each GPU. All GPUs are identified before any is read, so after a
/// hang those that were not reached are listed with a `time_unix_s` of 0 and no readings. `root` stands for /.
GpuInventory read_gpu_states(const std::string& library, double deadline_s = kNvmlDeadlineS, const Path& root = "/");

}  // namespace shakedown::node
