#pragma once

#include <string>

#include "core/error.hpp"
#include "core/text.hpp"

namespace shakedown::slurm {

/// Slurm did not take the job.
struct Refused : RunError {
  using RunError::RunError;

  /// A smaller array might be taken: this one is over MaxArraySize or a limit on submitted jobs.
  [[nodiscard]] bool for_its_size() const;
};

/// Runs sbatch, and returns the job's id. Only a job that does no harm twice may have several `tries`, since a call
/// that times out may have succeeded.
std::string submit(const Strings& options, const Strings& script_and_arguments, int tries);

/// Cancels those of the jobs, or of the arrays' tasks, that have not started.
void cancel_pending(const Strings& job_ids);

void cancel(const Strings& job_ids);

}  // namespace shakedown::slurm
