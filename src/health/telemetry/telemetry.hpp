#pragma once

#include "core/site_config.hpp"
#include "health/guard/state.hpp"

namespace shakedown::health {

/// Adds what is new in the state to the node's history, writes the metrics, sends the notifications that are due, and
/// drops what is too old. It may wait for a webhook, so it belongs in a process of its own, one at a time.
///
/// A step that fails does not stop the others. Throws InputError for a mistake in [telemetry], and otherwise RunError.
void run_telemetry(const HealthState& state, const SiteConfig& site, const Path& config_file, double now_unix_s);
void run_telemetry(const HealthState& state, const SiteConfig& site, const Path& config_file);

}  // namespace shakedown::health
