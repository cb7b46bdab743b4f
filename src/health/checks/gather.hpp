#pragma once

#include <optional>

#include "health/checks/checks.hpp"
#include "health/checks/facts.hpp"
#include "health/checks/memory.hpp"
#include "hook/trusted_folder.hpp"

namespace shakedown::health {

struct Gathered {
  Facts facts;
  /// False when there was none, and the facts hold what was seen just now.
  bool had_baseline = false;
  /// The baseline in the facts is not the one on the node's disk.
  bool baseline_changed = false;
  /// Until the shared folder has been read, it may hold a better baseline, which must not be overwritten.
  bool may_publish = false;
};

/// Reads the node to `depth`, or deeper where what it finds calls for that. It writes only lock files in `folder`,
/// which may be null. Throws InputError for a baseline with a newer schema.
Gathered gather(const CheckRequest& request, const CheckSettings& settings, Depth depth, double now_unix_s,
                const hook::TrustedFolder* folder, Memory& memory);

/// The time within which `gather` returns.
double gather_deadline_s(const CheckSettings& settings);

}  // namespace shakedown::health
