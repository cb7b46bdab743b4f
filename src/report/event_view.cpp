#include "report/event_view.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <utility>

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

// Whether JSON can hold the text as it is. It tests 8 bytes at a time.
bool is_plain(std::string_view text) {
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  std::uint64_t special = 0;
  const auto test = [&](std::uint64_t word) {
    special |= word | (word - kOnes * ' ') | ((word ^ kOnes * '"') - kOnes) | ((word ^ kOnes * '\\') - kOnes);
  };
  std::uint64_t word = 0;
  if (text.size() < sizeof(word)) {
    for (const char letter : text) test(kOnes * static_cast<unsigned char>(letter));
  }
  for (std::size_t at = 0; text.size() >= sizeof(word) && at < text.size(); at += sizeof(word)) {
    std::memcpy(&word, text.data() + std::min(at, text.size() - sizeof(word)), sizeof(word));
    test(word);
  }
  return (special & kOnes * 0x80) == 0;
}

// A flood has millions of events, so their lines are put together by hand, in a buffer that is appended in one go.
class JsonLine {
 public:
  explicit JsonLine(std::string& out) : out_(out) {}  // NOLINT(*-member-init): only what was written is read.

  void raw(std::string_view text) {
    if (text.size() > buffer_.size() - size_) {
      flush();
      out_ += text;
    } else {
      std::memcpy(buffer_.data() + size_, text.data(), text.size());
      size_ += text.size();
    }
  }

  void text(std::string_view key, std::string_view value) {
    if (value.empty()) return;
    raw(key);
    if (!is_plain(value)) return raw(dump_json(value));
    raw("\"");
    raw(value);
    raw("\"");
  }

  void number(std::string_view key, std::int64_t value) {
    std::array<char, 24> digits{};
    raw(key);
    raw({digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr});
  }

  void flush() { out_.append(buffer_.data(), std::exchange(size_, 0)); }

 private:
  std::string& out_;
  std::array<char, 1024> buffer_;
  std::size_t size_ = 0;
};

// "xid.79" is Xid 79.
std::optional<KernelEvent> coded_event(const std::string& key) {
  const Strings parts = split(key, '.');
  const auto code = parts.size() < 2 ? std::nullopt : parse_integer(parts[1]);
  return code ? std::optional(KernelEvent{.kind = parts[0], .code = static_cast<int>(*code)}) : std::nullopt;
}

// It only groups other rules, as a kind or an NVLink unit does, and no event gets it.
bool is_group(const Rule& rule, const std::vector<Rule>& rules) {
  const bool is_unit =
      std::ranges::count(rule.key, '.') == 2 && &rule != &rules.back() && (&rule)[1].key.starts_with(rule.key + ".");
  return rule.meaning.empty() || (is_unit && &rule != rules.data());
}

std::string action_text(const Rule& rule) {
  return fmt::format("{}{}{}{}", to_string(rule.action), rule.fatal ? ", fatal" : "",
                     rule.persists_s > 0 ? " after " + format_duration(rule.persists_s) : "",
                     rule.from_site ? " (site)" : "");
}

}  // namespace

void append_event_json(std::string& out, const ScannedEvent& scanned) {
  const KernelEvent& event = scanned.event;
  JsonLine line(out);
  line.number(R"({"type":"event","schema":)", kSchema);
  line.text(R"(,"kind":)", event.kind);
  if (event.code) line.number(R"(,"code":)", *event.code);
  line.text(R"(,"pci":)", event.pci);
  if (event.pid) line.number(R"(,"pid":)", *event.pid);
  line.number(R"(,"line":)", static_cast<std::int64_t>(scanned.line));
  line.text(R"(,"node":)", scanned.node);
  line.text(R"(,"time":)", scanned.time);
  line.text(R"(,"rule":)", scanned.rule.key);
  line.text(R"(,"action":)", to_string(scanned.rule.action));
  line.text(R"(,"cause":)", to_string(scanned.rule.cause));
  line.raw(event.injected ? std::string_view(R"(,"injected":true)") : std::string_view(R"(,"injected":false)"));
  line.text(R"(,"text":)", event.text);
  line.raw("}\n");
  line.flush();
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
    if (is_group(rule, rules) || (is_one && &rule == rules.data())) continue;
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
    if (is_group(rule, rules)) continue;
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
