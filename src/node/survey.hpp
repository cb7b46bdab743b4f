#pragma once

#include <string>
#include <vector>

#include "core/job_record.hpp"
#include "node/gpu_inventory.hpp"

namespace shakedown::node {

/// The node's hardware, as a job record describes it.
struct Survey {
  /// Each GPU has its NUMA node and nearest NICs.
  GpuInventory gpus;
  /// Holds `unknown`, with the reason, when hwloc gave no answer.
  Fields topology;
  Fields versions;
};

/// Adds the topology and versions to an inventory. Never throws or hangs.
Survey survey_node(GpuInventory gpus);

/// Puts the survey into the record, with the chosen devices as its GPUs.
void describe_hardware(JobRecord& record, const Survey& survey, const std::vector<GpuState>& chosen);

}  // namespace shakedown::node
