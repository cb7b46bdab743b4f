#include "node/kernel_line.hpp"

#include <algorithm>

#include "node/kernel_cursor.hpp"

namespace shakedown::node {
namespace {

using cursor::kBlank;
using cursor::kDigit;
using cursor::take;
using cursor::take_number;
using cursor::take_while;
using cursor::without_blanks;

constexpr unsigned kLevelsPerFacility = 8;
constexpr auto kSmall = [](char letter) { return letter >= 'a' && letter <= 'z'; };
constexpr auto kCapital = [](char letter) { return letter >= 'A' && letter <= 'Z'; };

std::string_view take_word(std::string_view& text) {
  const std::string_view word = take_while(text, [](char letter) { return !kBlank(letter); });
  take_while(text, kBlank);
  return word;
}

// dmesg's "[  12.5]" or "[Fri Aug 30 11:43:14 2024]", and the thread id that may follow it.
bool take_stamps(std::string_view& text, LogLine& line) {
  bool found = false;
  while (text.starts_with('[')) {
    const std::size_t end = text.find(']');
    const std::string_view stamp = text.substr(1, end - 1);
    if (end == std::string_view::npos || std::none_of(stamp.rbegin(), stamp.rend(), kDigit)) break;
    if (line.time.empty()) line.time = without_blanks(stamp);
    text.remove_prefix(end + 1);
    take_while(text, kBlank);
    found = true;
  }
  return found;
}

// The "<4>" of `dmesg --raw` and of syslog on the wire, or the "kern  :warn  : " of `dmesg --decode`.
bool take_priority(std::string_view& text, LogLine& line) {
  std::string_view rest = text;
  if (take(rest, "<")) {
    const auto priority = take_number<unsigned>(rest);
    if (!priority || !take(rest, ">")) return false;
    line.from_user_space = *priority >= kLevelsPerFacility;
  } else {
    if (rest.empty() || !kSmall(rest.front())) return false;
    const auto in_name = [](char letter) { return kSmall(letter) || kDigit(letter) || letter == ' '; };
    constexpr std::size_t kNameWidth = 6;
    const std::string_view facility = take_while(rest, in_name);
    if (facility.size() != kNameWidth || !take(rest, ":")) return false;
    if (take_while(rest, in_name).size() != kNameWidth || !take(rest, ": ")) return false;
    line.from_user_space = facility != "kern  ";
  }
  text = rest;
  return true;
}

// "11:43:14", "2024-08-30T11:43:14+00:00", or the journal's "1725018194.123456".
bool is_clock(std::string_view word) {
  constexpr std::size_t kUnixTimeBytes = 17;
  if (word.size() == kUnixTimeBytes && word[10] == '.' && std::ranges::count_if(word, kDigit) == 16) return true;
  for (std::size_t at = 1; at + 3 < word.size(); ++at) {
    if (word[at] == ':' && word[at + 3] == ':' && kDigit(word[at - 1]) && kDigit(word[at + 1])) return true;
  }
  return false;
}

bool is_zone_or_year(std::string_view word) {
  constexpr std::size_t kMaxBytes = 6;
  return word.size() <= kMaxBytes && (std::ranges::all_of(word, kCapital) || !kSmall(word.front())) &&
         std::ranges::none_of(word, kSmall);
}

// "DATE CLOCK HOST kernel:", where all but the tag may be absent.
bool take_syslog_header(std::string_view& text, LogLine& line) {
  constexpr int kMaxDateWords = 4;
  std::string_view rest = text;
  std::string_view host;
  const char* time_end = nullptr;
  int date_words = 0;
  while (!take(rest, "kernel:") && !take(rest, "kernel - - - ")) {
    const std::string_view word = take_word(rest);
    if (word.empty() || word.ends_with(':') || word.starts_with('[')) return false;
    if (time_end == nullptr) {
      const bool clock = is_clock(word);
      if (!clock && ++date_words > kMaxDateWords) return false;
      host = clock ? std::string_view() : word;
      if (clock) time_end = word.data() + word.size();
    } else if (!word.starts_with("kern.")) {
      if (!host.empty() && !is_zone_or_year(host)) return false;
      if (!host.empty()) time_end = host.data() + host.size();
      host = word;
    }
  }
  if (time_end == nullptr && date_words > 1) return false;
  if (time_end != nullptr) line.time = {text.data(), time_end};
  if (line.node.empty()) line.node = host;
  take_while(rest, kBlank);
  text = rest;
  return true;
}

// `dmesg --time-format iso`, which the comma tells from syslog's.
bool take_iso_stamp(std::string_view& text, LogLine& line) {
  constexpr std::size_t kComma = std::string_view("2024-08-30T11:43:14").size();
  if (text.size() <= kComma || text[kComma] != ',' || !is_clock(text.substr(0, kComma))) return false;
  line.time = take_word(text);
  return true;
}

// The journal's short-monotonic form has "HOST kernel:" after a stamp with six decimals.
bool may_precede_host(std::string_view stamp, std::string_view rest) {
  std::string_view decimals = stamp.substr(std::min(stamp.find('.'), stamp.size()));
  return !take_word(rest).ends_with(':') && rest.starts_with("kernel:") && take(decimals, ".") &&
         take_while(decimals, kDigit).size() == 6;
}

// Says whether `text` had anything in front of its message.
bool unwrap(std::string_view text, LogLine& line) {
  line.message = text;
  if (const auto record = parse_kmsg_record(text)) {
    line.message = record->message;
    line.from_user_space = record->from_user_space;
    return true;
  }
  const bool has_priority = take_priority(text, line);
  bool stamped = take_stamps(text, line) || take_iso_stamp(text, line);
  if ((!stamped || may_precede_host(line.time, text)) && take_syslog_header(text, line)) {
    // Here another facility means another program, whatever it calls itself.
    if (line.from_user_space) return true;
    stamped = true;
    if (take(text, "message repeated ") && take_number<int>(text) && take(text, " times: [ ") && text.ends_with(']')) {
      text.remove_suffix(1);
    }
  }
  take_stamps(text, line);
  line.message = text;
  return stamped || has_priority;
}

bool is_label_letter(char letter) {
  return kSmall(letter) || kDigit(letter) || kCapital(letter) || letter == '-' || letter == '.' || letter == '_' ||
         letter == '/' || letter == '@';
}

}  // namespace

std::optional<KmsgRecord> parse_kmsg_record(std::string_view record) {
  const auto priority = take_number<unsigned>(record);
  if (!priority || !take(record, ",")) return std::nullopt;
  const auto sequence = take_number<std::uint64_t>(record);
  const std::size_t header_end = record.find(';');
  if (!sequence || !take(record, ",") || header_end == std::string_view::npos) return std::nullopt;
  std::string_view stamp = record;
  record.remove_prefix(header_end);
  return KmsgRecord{.sequence = *sequence,
                    .since_boot_us = take_number<std::uint64_t>(stamp).value_or(0),
                    .from_user_space = *priority >= kLevelsPerFacility,
                    .message = record.substr(0, record.find('\n'))};
}

LogLine unwrap_line(std::string_view text) {
  text = without_blanks(text);
  // As pasted into a mail or a ticket.
  if (take(text, ">")) take_while(text, kBlank);
  LogLine line;
  if (unwrap(text, line)) return line;

  const std::string_view label = take_while(text, is_label_letter);
  if (label.empty() || !take(text, ":")) return line;
  // pdsh leaves a space after a host, and grep none after a file.
  const bool is_host = !take_while(text, kBlank).empty();
  LogLine labelled{.node = is_host ? label : std::string_view()};
  // Without a stamp, a host can be told from a driver only by the number in its name.
  const bool names_host = is_host && std::ranges::any_of(label, kDigit) && !label.starts_with("nvidia-nvswitch");
  return unwrap(text, labelled) || names_host ? labelled : line;
}

}  // namespace shakedown::node
