#pragma once

#include <string>

namespace shakedown {

/// Seconds since 1970, for records.
double unix_time_s();

/// Seconds on a clock that never steps, for deadlines and timing.
double monotonic_time_s();

void sleep_for_s(double seconds);

/// "2026-01-31T08:15:00Z".
std::string format_utc(double unix_s);

}  // namespace shakedown
