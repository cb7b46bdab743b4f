#pragma once

#include <map>
#include <optional>
#include <string>

#include "analysis/xids.hpp"
#include "core/files.hpp"
#include "core/toml_table.hpp"
#include "health/observation.hpp"

namespace shakedown::health {

/// A site's changes to what one check proposes.
struct CheckRule {
  /// Its failures are shown, and drain nothing.
  bool record_only = false;
  std::optional<Remedy> remedy;
  std::optional<bool> fatal;
  std::optional<bool> soft;
};

/// What the node does about each event and failed check. It comes from load_policy, and docs/policy.md describes the
/// file.
struct Policy {
  analysis::EventRules rules = analysis::EventRules::built_in();
  /// Different users who must meet a counted event on one part, within the window, before the part is checked.
  int count_users = 0;
  double count_window_s = 0;
  /// Failures in a row before a soft check drains, and passes in a row before it clears.
  int soft_failures = 0;
  int soft_passes = 0;
  std::map<std::string, CheckRule> checks;
};

/// The built-in policy, with the changes in the site's file if it has one. It takes a millisecond or two, so a hook
/// calls it only when it has an event to judge. Throws InputError, starting "FILE:LINE:".
Policy load_policy(const std::optional<Path>& site_file);
Policy parse_policy(const TomlTable& site);

}  // namespace shakedown::health
