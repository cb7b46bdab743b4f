#pragma once

#include <sys/types.h>

#include <cstdint>

#include "hook/workers.hpp"

// What a job waits for. Both only note where the kernel log stands and wake the follower: they touch neither NVML nor
// the shared folder.
namespace shakedown::hook {

/// The job, as slurmd names it.
struct SlurmJob {
  std::uint32_t id = 0;
  uid_t owner = 0;
};

void run_prolog(const Context& context, const SlurmJob& job);
void run_epilog(const Context& context, const SlurmJob& job);

}  // namespace shakedown::hook
