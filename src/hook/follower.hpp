#pragma once

#include "hook/workers.hpp"

namespace shakedown::hook {

/// Describes each running job's hardware, credits it with events as they are logged, and hands each change to the
/// publisher. Returns when the node has no job left. It can be killed at any point: the next one resumes.
void follow_jobs(const Context& context);

}  // namespace shakedown::hook
