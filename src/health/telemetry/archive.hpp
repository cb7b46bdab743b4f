#pragma once

#include "core/files.hpp"
#include "core/text.hpp"
#include "health/telemetry/settings.hpp"

// A folder of JSON lines, with a file for each day in UTC, such as 2026-01-31.jsonl. These throw RunError.
namespace shakedown::health {

void append_to_archive(const Path& folder, const Strings& lines, double now_unix_s);

/// Removes the days that ended too long ago, and then the oldest until the rest fit. It leaves other files alone.
void prune_archive(const Path& folder, const Retention& retention, double now_unix_s);

}  // namespace shakedown::health
