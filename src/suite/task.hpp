#pragma once

#include "run/run_folder.hpp"

namespace shakedown::suite {

/// Runs one test inside its allocation, ends it at its deadline, and records how it began and ended.
/// Returns the benchmark's exit code.
int run_task(const run::RunFolder& folder, const run::Plan& plan, const run::Submission& submission, std::size_t index);

/// The body of an array task: `run_task` for this job's index, unless the run has since stopped.
int run_array_task(const run::RunFolder& folder, int submission_number);

}  // namespace shakedown::suite
