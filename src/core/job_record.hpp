#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/fields.hpp"

namespace shakedown {

struct GpuInfo {
  /// NVML's index on the node.
  int index = 0;
  std::string uuid;
  /// Lower-case dddd:bb:dd.
  std::string pci;
  std::string name;
  std::string serial;
  std::optional<std::int64_t> memory_bytes;
  std::optional<int> numa_node;
  /// The RDMA devices nearest to it.
  std::vector<std::string> nics;
  bool operator==(const GpuInfo&) const = default;
};

/// A fault in the kernel log.
struct KernelEvent {
  /// "xid", "sxid" or "gpu_lost".
  std::string kind;
  std::optional<int> code;
  std::string pci;
  std::optional<int> pid;
  std::string text;
  /// Written from user space, as drills do.
  bool injected = false;
  bool operator==(const KernelEvent&) const = default;
};

/// What one node looked like to one job. A later record of the same job, node and source replaces an earlier one.
struct JobRecord {
  /// Slurm's raw job id, which each array task has of its own. Empty outside Slurm.
  std::string job_id;
  std::string node;
  /// "plugin", or "harness" for what an ordinary user could see.
  std::string source;
  /// How often the job had been requeued before this run of it.
  int attempt = 0;
  /// "start" or "end".
  std::string phase;
  double time_unix_s = 0;
  /// Nodes with the same boot id share one host.
  std::string boot_id;
  std::vector<GpuInfo> gpus;
  /// Why the GPUs are unknown. Empty when they are known, even to be none.
  std::string gpus_unknown;
  /// The events on the job's GPUs since the job began.
  std::vector<KernelEvent> events;
  /// Repeats that were counted but not kept, in a flood.
  std::int64_t events_omitted = 0;
  /// Why events may be missing. Empty when the whole kernel log was read.
  std::string events_unknown;
  /// Switch path, CPUs, NUMA nodes and memory.
  Fields topology;
  /// Kernel and driver.
  Fields versions;
  bool simulated = false;
  bool operator==(const JobRecord&) const = default;
};

}  // namespace shakedown
