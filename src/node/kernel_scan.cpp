#include "node/kernel_scan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "core/time.hpp"
#include "node/kernel_cursor.hpp"
#include "node/kernel_events.hpp"
#include "node/kernel_journal.hpp"
#include "node/needle_filter.hpp"
#include "node/text_blocks.hpp"

namespace shakedown::node {
namespace {

// dmesg and the journal indent the later lines of one message by more than this.
constexpr std::size_t kContinuationIndent = 8;
constexpr std::size_t kMaxNodes = 100'000;
// dshbak and `clush -b` put a line of these above and below the names of the hosts that follow.
constexpr std::string_view kRule = "---------------";

Strings needles() {
  Strings all = event_needles();
  // In the journal's JSON: a drill's line without its first word, and a message given as bytes.
  all.insert(all.end(), {std::string(kRule), "\"Xid (PCI:0", "\"SXid (PCI:", "\"MESSAGE\":["});
  return all;
}

std::uint64_t count_lines(std::string_view text) {
  // A byte for each lane, which the compiler keeps in vector registers.
  constexpr std::size_t kLanes = 64;
  constexpr std::size_t kMaxRounds = 255;
  std::uint64_t count = 0;
  while (text.size() >= kLanes) {
    std::array<std::uint8_t, kLanes> lanes{};
    for (std::size_t rounds = std::min(text.size() / kLanes, kMaxRounds); rounds > 0; --rounds) {
      for (std::size_t lane = 0; lane < kLanes; ++lane) {
        lanes[lane] = static_cast<std::uint8_t>(lanes[lane] + (text[lane] == '\n' ? 1 : 0));
      }
      text.remove_prefix(kLanes);
    }
    for (const std::uint8_t lane : lanes) count += lane;
  }
  return count + static_cast<std::uint64_t>(std::count(text.begin(), text.end(), '\n'));
}

std::size_t indent_of(std::string_view line) { return cursor::take_while(line, cursor::kBlank).size(); }

class Scanner {
 public:
  explicit Scanner(const std::function<void(const FoundEvent&)>& visit) : visit_(visit) {}

  /// `block` is whole lines, each with its newline.
  void take_block(std::string_view block) {
    if (totals_.lines == 0) {
      journal_ = JournalReader::for_log(block);
      margin_ = indent_of(block.substr(std::min(block.find_first_not_of("\r\n"), block.size())));
    }
    while (!block.empty()) {
      if (!journal_ && heading_lines_left_ == 0 && !last_was_event_) skip_to_needle(block);
      if (block.empty()) return;
      const std::string_view line = block.substr(0, block.find('\n'));
      block.remove_prefix(line.size() + 1);
      ++totals_.lines;
      last_was_event_ = false;
      if (!journal_) {
        take_line(line);
      } else if (JournalEntry* entry = journal_->take_line(line)) {
        take_entry(*entry);
      } else if (line.find("MESSAGE") < kContinuationIndent) {
        message_line_ = totals_.lines;
      }
    }
  }

  ScanTotals finish() {
    if (journal_) take_entry(*journal_->finish());
    return totals_;
  }

 private:
  void skip_to_needle(std::string_view& block) {
    const std::size_t hit = filter_.find(block);
    const std::size_t skipped = hit == std::string_view::npos ? block.size() : block.rfind('\n', hit) + 1;
    totals_.lines += count_lines(block.substr(0, skipped));
    block.remove_prefix(skipped);
  }

  void take_line(std::string_view text) {
    if (take_heading(text)) return;
    LogLine line = unwrap_line(text);
    if (line.time.empty()) {
      if (auto entry = parse_journal_json(line.message)) {
        message_line_ = totals_.lines;
        return take_entry(*entry);
      }
    }
    if (line.node.empty()) line.node = heading_;
    EventParser& parser = parser_for(line.node);
    // A file's name can hold a newline, so a later line of a message may be a user's text.
    const bool may_be_event = !is_continuation(text, line) || (parser.awaits_more() && contains(text, "NVRM: fallen"));
    if (may_be_event && parser.parse(line, event_)) {
      // In a flood, the next line is not worth searching for.
      last_was_event_ = true;
      visit_({event_, totals_.lines, line.node, line.time});
    } else if (contains(text, "NVRM: Xid (") || (contains(text, ": SXid (") && !line.message.starts_with("nvidia-"))) {
      doubt(totals_.lines);
    }
  }

  [[nodiscard]] bool is_continuation(std::string_view text, const LogLine& line) const {
    // Behind pdsh's label.
    if (line.node.data() == text.data() && !line.node.empty()) text.remove_prefix(line.node.size() + 1);
    return indent_of(text) >= margin_ + kContinuationIndent;
  }

  bool take_heading(std::string_view text) {
    if (heading_lines_left_ == 2) candidate_heading_ = trim(text);
    const bool is_rule = text.starts_with(kRule);
    if (heading_lines_left_ == 1 && is_rule) {
      // clush adds " (COUNT)".
      heading_ = candidate_heading_.substr(0, candidate_heading_.find(" ("));
      if (contains(heading_, " ")) heading_.clear();
      heading_lines_left_ = 0;
    } else {
      heading_lines_left_ = is_rule ? 2 : std::max(heading_lines_left_ - 1, 0);
    }
    return is_rule;
  }

  void take_entry(JournalEntry& entry) {
    const auto line = entry.kernel_line();
    if (!line && contains(entry.message, "Xid (PCI")) doubt(message_line_);
    if (!line || filter_.find(line->message) == std::string_view::npos) return;
    if (!parser_for(line->node).parse(*line, event_)) return;
    const auto since_1970_us = parse_integer(entry.time);
    const std::string time = since_1970_us ? format_utc(static_cast<double>(*since_1970_us) / 1e6) : entry.time;
    visit_({event_, message_line_, line->node, time});
  }

  void doubt(std::uint64_t line) {
    if (totals_.doubtful_lines++ == 0) totals_.first_doubtful_line = line;
  }

  // The lines of different nodes may alternate within one message.
  EventParser& parser_for(std::string_view node) {
    if (parser_ == parsers_.end() || parser_->first != node) {
      if (parsers_.size() > kMaxNodes) parsers_.clear();
      parser_ = parsers_.find(node);
      if (parser_ == parsers_.end()) parser_ = parsers_.emplace(node, EventParser(EventScope::kAll)).first;
    }
    return parser_->second;
  }

  using Parsers = std::map<std::string, EventParser, std::less<>>;

  const std::function<void(const FoundEvent&)>& visit_;
  NeedleFilter filter_{needles()};
  Parsers parsers_;
  Parsers::iterator parser_ = parsers_.end();
  KernelEvent event_;
  bool last_was_event_ = false;
  ScanTotals totals_;
  /// The indent of the first line, for a log that was pasted with one.
  std::size_t margin_ = 0;
  std::optional<JournalReader> journal_;
  std::uint64_t message_line_ = 0;
  std::string heading_;
  std::string candidate_heading_;
  int heading_lines_left_ = 0;
};

}  // namespace

ScanTotals scan_log(const FileDescriptor& file, const std::string& name,
                    const std::function<void(const FoundEvent&)>& visit, const std::function<void()>& caught_up) {
  Scanner scanner(visit);
  read_text_blocks(file, name, [&](std::string_view block) {
    scanner.take_block(block);
    if (caught_up) caught_up();
  });
  return scanner.finish();
}

}  // namespace shakedown::node
