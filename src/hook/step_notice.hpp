#pragma once

#include <cstdint>
#include <string>

#include "hook/workers.hpp"

// Tells a job, in its own output, of the faults that hit it. The plugin asks as a step's tasks exit, which is the last
// moment at which Slurm still carries their output.
namespace shakedown::hook {

struct JobStep {
  std::uint32_t job_id = 0;
  /// Slurm's number, with its special values for the batch script and the interactive shell.
  std::uint32_t step_id = 0;
  double started_unix_s = 0;
  /// Such as "123_4", for an array task.
  std::string known_as;
};

/// The lines for the step's standard error. Empty when there is no fault that the step, or one that ended before it
/// began, has not been told. It reads the kernel log itself, since a program dies sooner than the follower looks.
std::string step_notice(const Context& context, const JobStep& step);

/// Puts what the job's steps have noted into its record, and says whether that changed it.
bool add_step_notes(JobRecord& record, const std::vector<StepNote>& notes);

}  // namespace shakedown::hook
