#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/fields.hpp"

namespace shakedown {

/// A slice of a GPU in MIG mode.
struct MigSlice {
  std::string uuid;
  int gpu_instance = 0;
  int compute_instance = 0;
  bool operator==(const MigSlice&) const = default;
};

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
  std::string vbios;
  /// In MIG mode, its slices in NVML's order. In a job's record, only the job's own.
  std::vector<MigSlice> mig_slices;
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
  /// The MIG slice that an Xid names as GPU-I.
  std::optional<int> gpu_instance;
  bool operator==(const KernelEvent&) const = default;
};

/// A GPU's or a port's readings at both ends of a job. Each side has `time_unix_s`, or `unknown` with the reason, and
/// lacks what could not be read. `end` is empty while the job runs.
struct PartStates {
  /// A GPU's PCI address, or a port such as "mlx5_0:1".
  std::string name;
  Fields start;
  Fields end;
  bool operator==(const PartStates&) const = default;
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
  /// The rest comes only from the plugin.
  std::optional<double> started_unix_s;
  std::optional<std::int64_t> user_id;
  /// The id that users know, such as "123_4" or "123+1", when it is not `job_id`.
  std::string known_as;
  /// Slurm hands out no GPUs on this node, so every job may use all that it has.
  bool gpus_unmanaged = false;
  std::vector<PartStates> gpu_states;
  std::vector<PartStates> port_states;
  /// The steps that were told of a fault: `step`, `time_unix_s`, `cause` and `events`.
  std::vector<Fields> steps_hit;
  bool operator==(const JobRecord&) const = default;
};

}  // namespace shakedown
