#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hook/spool.hpp"

// Who was on a GPU, from the spool alone: no call to NVML or to Slurm.
namespace shakedown::hook {

struct GpuUser {
  std::uint32_t job_id = 0;
  uid_t user_id = 0;
  /// False when the job's GPUs are not known, so that it may have been on this one.
  bool certain = true;
  bool operator==(const GpuUser&) const = default;
};

/// The jobs that had the GPU with that address at that time, or with no address any GPU. A job is forgotten 10 minutes
/// after it ends. Throws RunError.
std::vector<GpuUser> users_of_gpu(const Spool& spool, const std::string& pci, double time_unix_s);

/// Nothing when the numbering does not have them all.
std::optional<std::vector<GpuInfo>> numbered_gpus(const GpuNumbering& numbering, const std::string& list);

/// The job's record. Until the follower has described the job, its GPUs come from the spool's numbering, or are
/// unknown.
JobRecord record_with_gpus(const Spool& spool, const SpooledJob& job);

/// Whether two jobs have a GPU, or one MIG slice of it, in common.
bool share_a_gpu(const JobRecord& first, const JobRecord& second);

/// What the spool keeps of a job that has ended.
PastJob past_job(const SpooledJob& job, double ended_unix_s);

}  // namespace shakedown::hook
