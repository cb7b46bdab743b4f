#pragma once

#include "health/checks/checks.hpp"
#include "health/checks/store.hpp"

namespace shakedown::health {

/// `run_checks`, at a given time.
CheckRun run_checks_at(const CheckRequest& request, double now_unix_s);

struct Look {
  CheckResults results;
  InventoryRecord record;
};

/// Runs the built-in checks for a person, beside the guard's own passes. It remembers nothing, so it sees no trend, and
/// takes no baseline. Throws InputError or RunError.
Look look_at_node(const CheckRequest& request);

}  // namespace shakedown::health
