#pragma once

#include "analysis/xids.hpp"
#include "core/options.hpp"

namespace shakedown::cli {

Option policy_option();

/// The rules of --policy, or else the site's. A site's file that cannot be used gets a warning, and the built-in rules.
analysis::EventRules event_rules(const Options& options);

}  // namespace shakedown::cli
