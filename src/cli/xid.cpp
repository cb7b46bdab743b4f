#include <fmt/core.h>

#include "cli/event_rules.hpp"
#include "cli/subcommand.hpp"
#include "core/error.hpp"
#include "report/event_view.hpp"

namespace shakedown::cli {
namespace {

constexpr std::int64_t kFirstSxid = 10'000;
constexpr std::int64_t kLastCode = 999'999;

// "79", "Xid 79" and "xid79" are xid.79. A rule's key stands for itself.
std::string key_for(const std::string& operand, const analysis::EventRules& rules) {
  std::string word = replace_all(to_lower(operand), " ", "");
  if (rules.find(word) != nullptr) return word;
  const std::size_t digits = word.find_first_of("0123456789");
  const std::string kind = word.substr(0, digits);
  const std::int64_t code = digits == std::string::npos ? 0 : parse_integer(word.substr(digits)).value_or(0);
  if (code < 1 || code > kLastCode || !(kind.empty() || kind == "xid" || kind == "sxid")) {
    throw InputError(fmt::format("'{}' is not a code, such as 79 or 20034, nor one of {}", operand,
                                 join(analysis::EventRules::table_names(), ", ")));
  }
  return fmt::format("{}.{}", kind == "sxid" || (kind.empty() && code >= kFirstSxid) ? "sxid" : "xid", code);
}

int look_up(const Options& options) {
  const analysis::EventRules rules = event_rules(options);
  const std::string key = options.operands().empty() ? "" : key_for(options.operands().front(), rules);
  std::vector<analysis::Rule> found = rules.rules_under(key);
  if (found.empty()) found.push_back(*rules.find(key.substr(0, key.find('.')) + ".unknown"));
  fmt::print("{}", options.given("json") ? report::rules_json(key, found) : report::rules_text(key, found));
  return kExitGood;
}

}  // namespace

Subcommand xid_subcommand() {
  return {.name = "xid",
          .operands = {"[N]"},
          .summary = "Say what an Xid or SXid means and what the policy does about it. Without N, list every rule.",
          .options = {policy_option(), {.name = "json", .help = "print a rule a line"}},
          .run = look_up};
}

}  // namespace shakedown::cli
