#include "analysis/xids.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "analysis/kernel_signatures.hpp"
#include "analysis/xid_details.hpp"
#include "core/hostlist.hpp"

namespace shakedown::analysis {
namespace {

using Rules = std::unordered_map<std::string, Rule>;

constexpr std::array<std::string_view, 5> kCauseNames = {"hardware", "job", "consequence", "harmless", "unknown"};
constexpr std::array<std::string_view, 8> kActionNames = {"record",    "restart_job", "count",   "check",
                                                          "reset_gpu", "reboot",      "replace", "quarantine"};
constexpr std::array<std::string_view, 6> kFieldNames = {"action", "cause", "fatal", "fault", "meaning", "persists"};

struct Kind {
  std::string_view kind;
  std::string_view name;
  std::string_view part;
};

constexpr auto kKinds = std::to_array<Kind>({
    {"xid", "Xid", "gpu"},
    {"sxid", "SXid", "nvswitch"},
    {"gpu_lost", "lost GPU", "gpu"},
    {"amdgpu", "AMD GPU error", "gpu"},
    {"nic", "NIC error", "nic"},
    {"pcie_aer", "PCIe error", "pcie"},
    {"nvme", "NVMe error", "drive"},
    {"memory", "memory error", ""},
    {"lockup", "lockup", ""},
    {"filesystem", "file system error", ""},
});

Kind kind_of(const KernelEvent& event) {
  const auto* found = std::ranges::find(kKinds, event.kind, &Kind::kind);
  return found == kKinds.end() ? Kind{event.kind, event.kind, "device"} : *found;
}

template <typename Enum, std::size_t Size>
std::optional<Enum> read_choice(const TomlTable& table, const std::string& key,
                                const std::array<std::string_view, Size>& names) {
  if (!table.has(key)) return std::nullopt;
  const std::string word = table.choice(key, Strings(names.begin(), names.end())).value_or("");
  return static_cast<Enum>(std::ranges::find(names, word) - names.begin());
}

// The fields that one entry of a policy file sets.
struct Entry {
  std::optional<Action> action;
  std::optional<Cause> cause;
  std::optional<bool> fatal;
  std::optional<std::string> fault;
  std::optional<std::string> meaning;
  std::optional<double> persists_s;

  // `name = "reboot"` is short for `name = { action = "reboot" }`.
  static Entry read(const TomlTable& parent, const std::string& name) {
    if (!parent.has_table(name)) return {.action = read_choice<Action>(parent, name, kActionNames)};
    const TomlTable table = parent.table(name);
    const auto fault = table.text("fault");
    if (fault &&
        (fault->empty() || fault->find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") < fault->size())) {
      table.refuse("fault", "'fault' must be a name of small letters, digits and hyphens, such as \"gpu-off-bus\"");
    }
    return {.action = read_choice<Action>(table, "action", kActionNames),
            .cause = read_choice<Cause>(table, "cause", kCauseNames),
            .fatal = table.boolean("fatal"),
            .fault = fault,
            .meaning = table.text("meaning"),
            .persists_s = table.duration_s("persists")};
  }

  [[nodiscard]] bool empty() const { return !action && !cause && !fatal && !fault && !meaning && !persists_s; }

  void apply_to(Rule& rule) const {
    rule.action = action.value_or(rule.action);
    rule.cause = cause.value_or(rule.cause);
    rule.fatal = fatal.value_or(rule.fatal) && drains(rule.action);
    rule.fault = fault.value_or(rule.fault);
    rule.meaning = meaning.value_or(rule.meaning);
    rule.persists_s = persists_s.value_or(rule.persists_s);
  }
};

Strings entries_below(const TomlTable& parent, const std::string& name) {
  Strings names = parent.has_table(name) ? parent.table(name).keys() : Strings();
  std::erase_if(names, [](const std::string& key) { return std::ranges::count(kFieldNames, key) != 0; });
  return names;
}

Cause usual_cause(Action action, Cause otherwise) {
  if (action == Action::kRecord) return Cause::kHarmless;
  if (action == Action::kCount) return Cause::kJob;
  return drains(action) ? Cause::kHardware : otherwise;
}

// An entry starts as a copy of the one above it.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the built-in file.
void add_built_in(Rules& rules, const TomlTable& parent, const std::string& name, Rule rule) {
  rule.key += (rule.key.empty() ? "" : ".") + name;
  const Entry entry = Entry::read(parent, name);
  if (entry.action) rule.cause = usual_cause(*entry.action, rule.cause);
  entry.apply_to(rule);
  for (const std::string& below : entries_below(parent, name)) add_built_in(rules, parent.table(name), below, rule);
  rules.emplace(rule.key, rule);
}

bool is_under(std::string_view key, std::string_view above) {
  return key.starts_with(above) && (key.size() == above.size() || key[above.size()] == '.');
}

// A site may add a code, and no other entry.
void add_code(Rules& rules, const TomlTable& parent, const std::string& above, const std::string& name) {
  const bool takes_codes = above == "xid" || above == "sxid";
  const std::int64_t code = parse_integer(name).value_or(0);
  if (takes_codes && code > 0 && std::to_string(code) == name) {
    Rule rule = rules.at(above + ".unknown");
    rule.key = above + "." + name;
    rule.meaning = "a code that the site's policy adds";
    rules.emplace(rule.key, rule);
    return;
  }
  if (takes_codes) parent.refuse(name, fmt::format("'{}' is not a code, such as 79, nor 'unknown'", name));
  Strings choices(kFieldNames.begin(), kFieldNames.end());
  for (const auto& entry : rules) {
    const std::string& key = entry.first;
    if (is_under(key, above) && key.rfind('.') == above.size()) choices.push_back(key.substr(above.size() + 1));
  }
  std::ranges::sort(choices);
  parent.refuse(name, fmt::format("unknown key '{}' in {}; {}", name, above, suggest(name, choices)));
}

// What a site sets holds for the entries below too, unless it sets those as well.
// NOLINTNEXTLINE(misc-no-recursion): no deeper than the built-in file.
void apply_site(Rules& rules, const TomlTable& parent, const std::string& above, const std::string& name) {
  const std::string key = above.empty() ? name : above + "." + name;
  if (!rules.contains(key)) add_code(rules, parent, above, name);
  if (const Entry entry = Entry::read(parent, name); !entry.empty()) {
    for (auto& [other, rule] : rules) {
      if (!is_under(other, key)) continue;
      entry.apply_to(rule);
      rule.from_site = true;
    }
    if (entry.action && entry.fatal.value_or(false) && !drains(*entry.action)) {
      parent.table(name).refuse("fatal", "'fatal' needs an action that drains the node");
    }
  }
  for (const std::string& below : entries_below(parent, name)) apply_site(rules, parent.table(name), key, below);
}

const Rule* find_in(const Rules& rules, const std::string& key) {
  const auto found = rules.find(key);
  return found == rules.end() ? nullptr : &found->second;
}

const Rule& below(const Rules& rules, const Rule& rule, std::string_view name) {
  const Rule* found = name.empty() ? nullptr : find_in(rules, fmt::format("{}.{}", rule.key, name));
  return found != nullptr ? *found : rule;
}

const Rule& nvlink5_rule(const Rules& rules, const Rule& rule, int code, std::string_view text) {
  const Rule& as_stated = below(rules, rule, stated_severity(text));
  const Rule* strongest = nullptr;
  for (const std::string& error : nvlink5_errors(code, text)) {
    const Rule* found = find_in(rules, rule.key + "." + error);
    if (found == nullptr) found = &as_stated;
    if (strongest == nullptr || found->action > strongest->action) strongest = found;
  }
  return strongest != nullptr ? *strongest : as_stated;
}

const Rule& clean_up_rule(const Rules& rules, const Rule& rule, std::string_view text) {
  const auto code = cited_xid(text);
  const Rule* cited = code ? find_in(rules, fmt::format("xid.{}", *code)) : nullptr;
  if (cited == nullptr || cited->action < Action::kCheck) return rule;
  return below(rules, rule, cited->fault == "nvlink-fault" ? "after_nvlink" : "after_fault");
}

const Rule& xid_rule(const Rules& rules, int code, std::string_view text) {
  const Rule* rule = find_in(rules, "xid." + std::to_string(code));
  if (rule == nullptr) return rules.at("xid.unknown");
  if (!text.starts_with("NVRM: ")) return below(rules, *rule, "without_text");
  if (code == 45) return clean_up_rule(rules, *rule, text);
  if (code == 74) return below(rules, *rule, nvlink_error_class(text));
  if (code == 94) return below(rules, *rule, asks_for_reset(text) ? "needs_reset" : "");
  if (code >= 144 && code <= 150) return nvlink5_rule(rules, *rule, code, text);
  const auto action = code == 154 ? recovery_action(text) : std::nullopt;
  return action ? below(rules, *rule, std::to_string(*action)) : *rule;
}

const Rule& sxid_rule(const Rules& rules, int code, std::string_view text) {
  const Rule* rule = find_in(rules, "sxid." + std::to_string(code));
  const std::string_view severity = stated_severity(text);
  // The driver knows better than an older table, though not better than the site.
  if (rule != nullptr && (rule->from_site || drains(rule->action) || severity != "says_fatal")) return *rule;
  return rules.at(fmt::format("sxid.{}", severity.empty() ? "unknown" : severity));
}

}  // namespace

struct EventRules::Tables {
  Rules rules;
};

std::string_view to_string(Cause cause) { return kCauseNames.at(static_cast<std::size_t>(cause)); }

std::string_view to_string(Action action) { return kActionNames.at(static_cast<std::size_t>(action)); }

Strings EventRules::table_names() {
  Strings names;
  for (const Kind& kind : kKinds) names.emplace_back(kind.kind);
  return names;
}

const EventRules& EventRules::built_in() {
  static const EventRules kRules = [] {
    auto tables = std::make_shared<Tables>();
    for (const std::string& name : table_names()) add_built_in(tables->rules, built_in_policy(), name, {});
    return EventRules(tables);
  }();
  return kRules;
}

EventRules EventRules::changed_by(const TomlTable& site) const {
  auto tables = std::make_shared<Tables>(*tables_);
  for (const std::string& name : table_names()) {
    if (site.has(name)) apply_site(tables->rules, site, "", name);
  }
  return EventRules(tables);
}

const Rule& EventRules::rule_for(const KernelEvent& event) const {
  const Rules& rules = tables_->rules;
  if (event.kind == "xid") return xid_rule(rules, event.code.value_or(0), event.text);
  if (event.kind == "sxid") return sxid_rule(rules, event.code.value_or(0), event.text);
  if (event.kind == "gpu_lost") {
    return rules.at(contains(event.text, "RmInitAdapter") ? "gpu_lost.init_failed" : "gpu_lost.off_bus");
  }
  const auto match = match_signature(event.text);
  if (match && match->signature->kind == event.kind) {
    return rules.at(fmt::format("{}.{}", event.kind, match->signature->rule));
  }
  // Such as a kind that a later release recorded.
  static const Rule kOther = {
      .key = "other", .action = Action::kRecord, .fault = "kernel-event", .meaning = "an event of another kind"};
  return kOther;
}

const Rule* EventRules::find(const std::string& key) const { return find_in(tables_->rules, key); }

std::vector<Rule> EventRules::rules_under(std::string_view key) const {
  std::vector<Rule> found;
  for (const auto& [other, rule] : tables_->rules) {
    if (key.empty() || is_under(other, key)) found.push_back(rule);
  }
  std::ranges::sort(found, NaturalOrder(), &Rule::key);
  return found;
}

std::string event_name(const KernelEvent& event) {
  const std::string_view name = kind_of(event).name;
  return event.code ? fmt::format("{} {}", name, *event.code) : std::string(name);
}

std::string event_part(const KernelEvent& event) {
  const std::string_view part = kind_of(event).part;
  if (!event.pci.empty()) return fmt::format("{} {}", part, event.pci);
  if (event.kind != "nvme") return "";
  // "nvme nvme2: ..." or "... dev nvme2n1, ..."
  const std::size_t name = event.text.find(" nvme");
  if (name == std::string::npos) return "";
  const std::size_t end = event.text.find_first_not_of("0123456789", name + std::string_view(" nvme").size());
  return fmt::format("{}{}", part, event.text.substr(name, end - name));
}

std::string_view advice_for(const Rule& rule) {
  switch (rule.action) {
    case Action::kRecord:
      if (rule.cause == Cause::kConsequence) return "Look for an earlier fault. Alone, it needs nothing.";
      return rule.cause == Cause::kJob ? "Debug the program. The node needs nothing."
                                       : "Nothing is needed, unless it keeps recurring.";
    case Action::kRestartJob:
      return rule.cause == Cause::kJob ? "Debug the program. The node needs nothing."
                                       : "Run the job again. The node can stay in service.";
    case Action::kCount:
      return "Debug the program. Suspect the GPU only if other users' programs fail on it too.";
    case Action::kCheck:
      return "Check the part, and drain the node only if the check fails.";
    case Action::kResetGpu:
      return "Drain the node and reset the GPU. If the fault returns, reboot, and then have the part replaced.";
    case Action::kReboot:
      return "Drain the node and reboot it. If the fault returns, have the part replaced.";
    case Action::kReplace:
      return "Drain the node and have the part replaced.";
    case Action::kQuarantine:
      break;
  }
  return "Keep the node out of service until a person has examined it.";
}

}  // namespace shakedown::analysis
