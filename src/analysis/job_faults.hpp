#pragma once

#include <string>
#include <vector>

#include "analysis/xids.hpp"
#include "core/job_record.hpp"

// What a job's record says went wrong, for the job's own output and for `shakedown job`.
namespace shakedown::analysis {

/// The key in a record's `topology` that says another job had one of its GPUs at the same time.
inline constexpr const char* kGpusShared = "gpus_shared";

/// The cause that explains the events: hardware before an unknown cause, and that before the job's own bug, since
/// broken hardware also makes programs fail. kHarmless when there are none.
Cause cause_of(const std::vector<KernelEvent>& events);

/// Whether the cause is worth telling a job. Clean-up after a killed process is not.
bool is_fault(Cause cause);

/// Why the record's events may be another job's. Empty when they are its own.
std::string doubt_about(const JobRecord& record);

/// What happened and what to do, in a sentence each. With `doubt`, nothing is blamed on the job.
std::string fault_sentence(Cause cause, const std::string& doubt);
std::string fault_advice(Cause cause, const std::string& doubt);

/// One line for each code and part, the gravest first: "Xid 79 on GPU 0000:3b:00: the GPU fell off the bus".
Strings fault_lines(const std::vector<KernelEvent>& events);

/// A reading of a GPU or port that should have stayed as it was, and did not.
struct StateChange {
  /// "gpu 0000:3b:00" or "nic mlx5_0:1".
  std::string part;
  std::string reading;
  Value start;
  Value end;
  /// It shows broken hardware by itself, as an uncorrected memory error does.
  bool is_fault = false;
};

/// Faults first. A reading that is unknown at either end has not changed.
std::vector<StateChange> state_changes(const JobRecord& record);

}  // namespace shakedown::analysis
