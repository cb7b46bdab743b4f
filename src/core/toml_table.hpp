#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/fields.hpp"
#include "core/files.hpp"
#include "core/text.hpp"

namespace shakedown {

/// A strict view of a TOML table. Every mistake is an InputError that starts with "FILE:LINE:".
/// An absent key reads as nothing, or as an empty list or table.
class TomlTable {
 public:
  /// Files are limited to 1 MiB.
  static TomlTable load(const Path& file);
  static TomlTable parse(std::string_view text, const std::string& source_name);

  /// Refuses any other key, and suggests the one that was meant.
  void allow_only(const Strings& keys) const;

  [[nodiscard]] bool has(const std::string& key) const;
  [[nodiscard]] bool has_table(const std::string& key) const;
  [[nodiscard]] Strings keys() const;
  [[nodiscard]] std::optional<std::string> text(const std::string& key) const;
  [[nodiscard]] std::string required_text(const std::string& key) const;
  /// Text that must be one of `choices`, in any letter case.
  [[nodiscard]] std::optional<std::string> choice(const std::string& key, const Strings& choices) const;
  [[nodiscard]] std::optional<bool> boolean(const std::string& key) const;
  [[nodiscard]] std::optional<std::int64_t> integer(const std::string& key) const;
  [[nodiscard]] std::optional<double> number(const std::string& key) const;
  /// Seconds, from a number or from text such as "15m".
  [[nodiscard]] std::optional<double> duration_s(const std::string& key) const;
  /// A list of words. Numbers in it read as their text.
  [[nodiscard]] Strings texts(const std::string& key) const;
  /// A table of scalars.
  [[nodiscard]] Fields fields(const std::string& key) const;
  [[nodiscard]] TomlTable table(const std::string& key) const;
  [[nodiscard]] std::vector<TomlTable> tables(const std::string& key) const;

  /// Throws InputError at the key's line, or at the table's when it lacks the key.
  [[noreturn]] void refuse(const std::string& key, const std::string& why) const;

 private:
  struct View;
  explicit TomlTable(std::shared_ptr<const View> view) : view_(std::move(view)) {}
  std::shared_ptr<const View> view_;
};

}  // namespace shakedown
