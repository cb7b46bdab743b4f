#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "node/kernel_line.hpp"

// journalctl's structured forms. Unlike its text forms, they say who really sent each message.
namespace shakedown::node {

struct JournalEntry {
  std::string message;
  std::string identifier;
  std::string transport;
  std::string facility;
  std::string host;
  std::string time;

  /// It points into the entry. Nothing unless the entry came through the kernel's log.
  std::optional<LogLine> kernel_line();
};

/// An entry of `-o json`, `json-seq`, `json-sse` or `json-pretty`. Nothing when the text is not one.
std::optional<JournalEntry> parse_journal_json(std::string_view text);

/// Gathers the entries of the forms that give each field a line.
class JournalReader {
 public:
  /// A reader for the log that starts with `head`, if that is `-o export`, `verbose` or `json-pretty`.
  static std::optional<JournalReader> for_log(std::string_view head);

  /// Takes the next line, and returns the entry that it ends, if it does. That is valid until the next call.
  JournalEntry* take_line(std::string_view line);
  /// The entry that the end of the log ends.
  JournalEntry* finish();

 private:
  enum class Form : std::uint8_t { kExport, kVerbose, kPrettyJson };
  explicit JournalReader(Form form) : form_(form) {}

  void take_field(std::string_view line);
  void take_binary(std::string_view line);

  Form form_;
  JournalEntry entry_;
  JournalEntry finished_;
  /// The name of the last field, which further lines may continue.
  std::string field_;
  /// In `export`, a field that holds control characters comes as its size and its bytes.
  bool in_binary_ = false;
  std::string binary_;
  std::uint64_t binary_bytes_ = 0;
};

}  // namespace shakedown::node
