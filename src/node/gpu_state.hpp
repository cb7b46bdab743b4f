#pragma once

#include <functional>
#include <set>
#include <string>

#include "node/gpu_inventory.hpp"

namespace shakedown::node {

/// Like `read_gpu_inventory`, with every reading of each GPU. All GPUs are identified before any is read, so after a
/// hang those that were not reached are listed with a `time_unix_s` of 0 and no readings. `root` stands for /.
GpuInventory read_gpu_states(const std::string& library, double deadline_s = kNvmlDeadlineS, const Path& root = "/");

/// Picks, by index, the GPUs that are worth reading. It runs on a thread that can outlive the call, so it must own all
/// that it touches.
using GpuChoice = std::function<std::set<int>(const GpuInventory& identified)>;

/// The same for some GPUs, so that the others cost no time and cannot hang the reading.
GpuInventory read_chosen_gpu_states(const std::string& library, double deadline_s, const Path& root,
                                    const GpuChoice& choose);

}  // namespace shakedown::node
