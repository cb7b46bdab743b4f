#pragma once

#include <functional>
#include <string>

#include "health/telemetry/history.hpp"
#include "health/telemetry/settings.hpp"

namespace shakedown::health {

/// "command", "webhook", both or neither.
Strings receivers_of(const TelemetrySettings& settings);

/// Gives one notice to one receiver, through a child process with a deadline. Returns why it failed, or "".
std::string send_notice(const TelemetrySettings& settings, const std::string& receiver, const std::string& node,
                        const Notice& notice);

/// Adds a notice. A full outbox drops its oldest.
void post(Outbox& outbox, const Notice& notice);

/// Sends notices in order, unless a retry is not yet due. It stops at the first failure, and returns why, or "".
std::string deliver(Outbox& outbox, double now_unix_s, const std::function<std::string(const Notice&)>& send);

}  // namespace shakedown::health
