#pragma once

#include "health/guard/node_files.hpp"

// What scripts/prolog, scripts/epilog and scripts/healthcheck do. On a healthy node the first two read the state and
// the kernel log, and call nobody. What takes longer is left to detached processes.
namespace shakedown::health {

/// The one exit status of shakedown-hook that makes scripts/prolog fail.
inline constexpr int kExitRefused = 75;

/// Returns false when the job must not start, and only a failed prolog can stop it.
bool guard_prolog(Guard& guard, const JobOnPart& job);
void guard_epilog(Guard& guard, const JobOnPart& job);
/// Throws InputError when one of the site's files is refused.
void guard_health_check(Guard& guard);

}  // namespace shakedown::health
