#pragma once

#include "run/run_folder.hpp"
#include "slurm/jobs.hpp"

namespace shakedown::collector {

/// Slurm's word on each of the run's tasks: accounting's where it is final, and else the controller's. Pure.
std::map<std::string, run::TaskState> join_states(const run::Run& run, const slurm::Jobs& accounted,
                                                  const slurm::Jobs& queued);

/// Gathers what Slurm and the plugin know of a round whose tasks have ended, waiting out their lag. The plugin's
/// records are copied into the folder. It needs neither accounting nor a controller, and says what it lacked.
run::Collection collect(const run::RunFolder& folder);

}  // namespace shakedown::collector
