#pragma once

#include <string>
#include <vector>

#include "hook/workers.hpp"

// Hardware is read in a short-lived child, `shakedown-hook describe`. A crash or hang in a driver then costs one
// answer, and no lasting process holds a GPU open.
namespace shakedown::hook {

/// Stands for an empty $SLURM_JOB_GPUS on the child's command line.
inline constexpr const char* kNoGpus = "none";

/// Gives each job its GPUs, topology and versions, or the reason why they are unknown.
void describe_jobs(const Context& context, const std::vector<SpooledJob*>& jobs);

/// The child's part: a record for each list of Slurm's GPU numbers, with only the hardware filled in.
std::vector<JobRecord> describe_gpu_lists(const SiteConfig& config, const Strings& gpu_lists);

}  // namespace shakedown::hook
