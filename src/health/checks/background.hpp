#pragma once

#include <optional>

#include "health/checks/checks.hpp"
#include "health/checks/memory.hpp"
#include "hook/trusted_folder.hpp"

// The site's commands and the BMC's polls take too long for a pass. One pass starts each in a child of its own, and a
// later one finds its outcome in a file.
namespace shakedown::health {

/// Starts the commands that are due, and returns the results that have come since the last pass. For a verification
/// it runs them all, and waits.
CheckResults tend_commands(const CheckRequest& request, const CheckSettings& settings, double now_unix_s,
                           const hook::TrustedFolder& folder, Memory& memory);

/// How long a verification can wait for the commands.
double commands_deadline_s(const CheckSettings& settings);

/// Runs shakedown-redfish, and waits for it.
BmcReading poll_bmc(const CheckRequest& request, const RedfishSettings& settings);

void start_poll_if_due(const CheckRequest& request, const RedfishSettings& settings, double now_unix_s,
                       const hook::TrustedFolder& folder, Memory& memory);
std::optional<BmcFacts> read_last_poll(const hook::TrustedFolder& folder);

/// Also when the clock has stepped back, and a moment early, so that a pass that is a moment early does not put it off.
bool is_due(double last_unix_s, double interval_s, double now_unix_s);

}  // namespace shakedown::health
