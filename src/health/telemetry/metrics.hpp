#pragma once

#include <string>

#include "health/guard/state.hpp"
#include "health/telemetry/history.hpp"

namespace shakedown::health {

/// Prometheus's text format. What is unknown, or older than the state's `stale_after_s`, has no series.
std::string render_metrics(const HealthState& state, const TelemetryMemory& memory, double now_unix_s);

}  // namespace shakedown::health
