#pragma once

#include <optional>

#include "core/files.hpp"
#include "health/guard/state.hpp"

// Most of a prolog's time would go to parsing the checks and the GPUs' readings, so a copy without them is kept beside
// the state. It is removed before the state changes, and so is never the older of the two.
namespace shakedown::health {

inline constexpr const char* kBriefName = "brief.json";

/// All that tells whether a node is quiet.
HealthState brief_of(HealthState state);

/// Nothing when there is none that can be read: the whole state is then needed.
std::optional<HealthState> read_brief(const Path& spool_dir);

}  // namespace shakedown::health
