#pragma once

#include <functional>
#include <string>

#include "run/run_folder.hpp"

namespace shakedown::suite {

/// Runs what the latest round owes on this host, a test at a time under mpirun. `announce` hears of each test.
void run_round_locally(const run::RunFolder& folder, const std::function<void(const std::string&)>& announce);

/// Whether some process is running the folder's tests on this host.
bool is_running_locally(const run::RunFolder& folder);

}  // namespace shakedown::suite
