#include "cli/event_rules.hpp"

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/site_config.hpp"
#include "health/policy/policy.hpp"

namespace shakedown::cli {

Option policy_option() { return {"policy", 0, "FILE", "", "use this policy file, and not the site's"}; }

analysis::EventRules event_rules(const Options& options) {
  if (options.given("policy")) return health::load_policy(options.text("policy")).rules;
  try {
    return health::load_policy(site_config().policy).rules;
  } catch (const InputError& error) {
    fmt::print(stderr, "shakedown: using the built-in policy, because of {}\n", printable(error.what()));
    return analysis::EventRules::built_in();
  }
}

}  // namespace shakedown::cli
