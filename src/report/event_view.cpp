#include "report/event_view.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/hostlist.hpp"
#include "core/json.hpp"
#include "core/units.hpp"

namespace shakedown::report {
namespace {

using analysis::Action;
using analysis::Cause;
using analysis::Rule;

constexpr std::size_t kMaxRows = 100'000;

std::string_view cause_words(Cause cause) {
  constexpr std::array<std::string_view, 5> kWords = {"hardware or driver", "usually the program", "another event",
                                                      "harmless", "unknown"};
  return kWords.at(static_cast<std::size_t>(cause));
}

// A flood has millions of events, so their lines are put together by hand.
void append_text(std::string& out, std::string_view key, std::string_view text) {
  if (text.empty()) return;
  unsigned char special = 0;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    special |= static_cast<unsigned char>((byte < ' ' ? 1 : 0) | (byte > '~' ? 1 : 0) | (byte == '"' ? 1 : 0) |
                                          (byte == '\\' ? 1 : 0));
  }
  out += key;
  if (special != 0) {
    out += dump_json(text);
  } else {
    out.append(1, '"').append(text).push_back('"');
  }
}

template <typename Number>
void append_number(std::string& out, std::string_view key, Number number) {
  std::array<char, 24> digits{};
  out.append(key).append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

// "xid.79" is Xid 79.
std::optional<KernelEvent> coded_event(const std::string& key) {
  const Strings parts = split(key, '.');
  const auto code = parts.size() < 2 ? std::nullopt : parse_integer(parts[1]);
  return code ? std::optional(KernelEvent{.kind = parts[0], .code = static_cast<int>(*code)}) : std::nullopt;
}

std::string action_text(const Rule& rule) {
  return fmt::format("{}{}{}{}", to_string(rule.action), rule.fatal ? ", fatal" : "",
                     rule.persists_s > 0 ? " after " + format_duration(rule.persists_s) : "",
                     rule.from_site ? " (site)" : "");
}

}  // namespace

void append_event_json(std::string& out, const ScannedEvent& scanned) {
  const KernelEvent& event = scanned.event;
  append_number(out, R"({"type":"event","schema":)", kSchema);
  out.append(R"(,"kind":")").append(event.kind).push_back('"');
  if (event.code) append_number(out, R"(,"code":)", *event.code);
  if (!event.pci.empty()) out.append(R"(,"pci":")").append(event.pci).push_back('"');
  if (event.pid) append_number(out, R"(,"pid":)", *event.pid);
  append_number(out, R"(,"line":)", scanned.line);
  append_text(out, R"(,"node":)", scanned.node);
  append_text(out, R"(,"time":)", scanned.time);
  out.append(R"(,"rule":")").append(scanned.rule.key);
  out.append(R"(","action":")").append(to_string(scanned.rule.action));
  out.append(R"(","cause":")").append(to_string(scanned.rule.cause));
  out.append(event.injected ? std::string_view(R"(","injected":true)") : std::string_view(R"(","injected":false)"));
  append_text(out, R"(,"text":)", event.text);
  out.append("}\n");
}

void ScanSummary::add(const ScannedEvent& scanned) {
  const KernelEvent& event = scanned.event;
  const std::string drive = event.pci.empty() ? analysis::event_part(event) : "";
  const auto key = std::tuple(&scanned.rule, event.code.value_or(0), event.injected, scanned.node,
                              std::string_view(event.pci.empty() ? drive : event.pci));
  ++events_;
  auto row = rows_.find(key);
  if (row == rows_.end() && rows_.size() >= kMaxRows) {
    ++unlisted_;
    return;
  }
  if (row == rows_.end()) {
    const Row first = {event, &scanned.rule, std::string(scanned.node), std::string(scanned.time), scanned.line};
    row = rows_.emplace(key, first).first;
  }
  ++row->second.count;
}

std::string ScanSummary::node_text(const std::string& node, const std::vector<const Row*>& rows) {
  std::vector<Strings> table = {{"LINE", "TIME", "EVENT", "PART", "COUNT", "CAUSE", "ACTION", "MEANING"}};
  for (const Row* row : rows) {
    table.push_back({std::to_string(row->first_line), row->first_time,
                     analysis::event_name(row->event) + (row->event.injected ? " (injected)" : ""),
                     analysis::event_part(row->event), std::to_string(row->count),
                     std::string(to_string(row->rule->cause)), action_text(*row->rule), row->rule->meaning});
  }
  if (std::ranges::all_of(rows, [](const Row* row) { return row->first_time.empty(); })) {
    for (Strings& cells : table) cells.erase(cells.begin() + 1);
  }
  // A rule that waits for the event to persist cannot be judged from a count.
  const auto action_of = [](const Row* row) { return row->rule->persists_s > 0 ? Action::kCheck : row->rule->action; };
  Rule strongest = *(*std::ranges::max_element(rows, {}, action_of))->rule;
  strongest.action = action_of(*std::ranges::max_element(rows, {}, action_of));
  const Row& root = **std::ranges::max_element(rows, {}, [&](const Row* row) {
    return std::tuple(analysis::drains(action_of(row)), row->rule->cause != Cause::kConsequence, action_of(row));
  });
  const std::string part = analysis::event_part(root.event);
  return fmt::format("{}{}  Most serious: {}{}, {}.\n  {}\n\n", node.empty() ? "" : printable(node) + "\n",
                     format_table(table, "  "), analysis::event_name(root.event), part.empty() ? "" : " on " + part,
                     printable(root.rule->meaning), analysis::advice_for(strongest));
}

std::string ScanSummary::text(const std::string& source_name, std::uint64_t line_count) const {
  if (line_count == 0) return fmt::format("{} is empty, which says nothing of the node.\n", printable(source_name));
  const std::string where = fmt::format("in {} of {}", count_of(line_count, "line"), printable(source_name));
  if (rows_.empty()) return fmt::format("No events {}.\n", where);
  std::map<std::string, std::vector<const Row*>, NaturalOrder> by_node;
  NodeSet to_drain;
  for (const auto& [key, row] : rows_) {
    by_node[row.node].push_back(&row);
    if (analysis::drains(row.rule->action) && row.rule->persists_s == 0) to_drain.insert(row.node);
  }
  std::string text;
  for (auto& [node, rows] : by_node) {
    std::ranges::sort(rows, {}, &Row::first_line);
    text += node_text(node, rows);
  }
  text += fmt::format("{} {}", count_of(events_, "event"), where);
  if (unlisted_ > 0) text += fmt::format(", of which {} are not listed (--json gives all)", unlisted_);
  if (to_drain.empty()) return text + (unlisted_ > 0 ? ".\n" : ". None calls for a drain.\n");
  const bool some_unnamed = to_drain.erase("") > 0;
  if (to_drain.empty()) return text + ". The node should be drained, unless it has been repaired since.\n";
  return text + fmt::format(". To drain, unless repaired since: {}{}\n", printable(compress_hostlist(to_drain)),
                            some_unnamed ? ", and one that the log does not name" : "");
}

std::string rules_text(const std::string& key, const std::vector<Rule>& rules) {
  std::string text;
  std::vector<Strings> table = {{"RULE", "ACTION", "CAUSE", "MEANING"}};
  const bool is_one = contains(key, ".");
  for (const Rule& rule : rules) {
    // An entry without a meaning only groups others.
    if (rule.meaning.empty() || (is_one && &rule == rules.data())) continue;
    table.push_back({rule.key, action_text(rule), std::string(to_string(rule.cause)), rule.meaning});
  }
  if (!is_one) return format_table(table);
  const Rule& rule = rules.front();
  const auto event = coded_event(key);
  text = fmt::format("{}: {}\n", event ? analysis::event_name(*event) : key, printable(rule.meaning));
  text += format_table({{"Cause", std::string(cause_words(rule.cause))},
                        {"Action", action_text(rule)},
                        {"Advice", std::string(analysis::advice_for(rule))},
                        {"Fault", rule.fault},
                        {"Rule", rule.key}},
                       "  ");
  return table.size() == 1 ? text : text + "\nThe rest of the line can change that:\n" + format_table(table, "  ");
}

std::string rules_json(const std::string& key, const std::vector<Rule>& rules) {
  std::string lines;
  for (const Rule& rule : rules) {
    if (rule.meaning.empty()) continue;
    Json object = {{"rule", rule.key},
                   {"kind", rule.key.substr(0, rule.key.find('.'))},
                   {"action", to_string(rule.action)},
                   {"cause", to_string(rule.cause)},
                   {"fatal", rule.fatal},
                   {"fault", rule.fault},
                   {"meaning", rule.meaning},
                   {"advice", analysis::advice_for(rule)},
                   {"persists_s", rule.persists_s},
                   {"from_site", rule.from_site}};
    if (const auto event = coded_event(rule.key.ends_with(".unknown") ? key : rule.key)) object["code"] = event->code;
    lines += dump_json(tagged("rule", object)) + '\n';
  }
  return lines;
}

}  // namespace shakedown::report
