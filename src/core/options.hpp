#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/text.hpp"

namespace shakedown {

struct Option {
  std::string name;
  /// A short spelling, such as 'b' for -b.
  char letter = 0;
  /// What --help calls the value. A flag has none.
  std::string value_name;
  std::string default_value;
  std::string help;
  bool repeatable = false;
  /// The value meant when the option stands alone.
  std::string bare_value;
};

/// A parsed command line. Every mistake is an InputError that names the option.
class Options {
 public:
  /// Up to `max_operands` words may belong to no option.
  Options(const std::vector<Option>& declared, const Strings& arguments, std::size_t max_operands = 0);

  [[nodiscard]] const Strings& operands() const { return operands_; }
  [[nodiscard]] bool given(const std::string& name) const { return given_.contains(name); }
  /// Each value that a repeatable option was given.
  [[nodiscard]] Strings texts(const std::string& name) const;
  [[nodiscard]] std::string text(const std::string& name) const;
  [[nodiscard]] std::int64_t integer(const std::string& name, std::int64_t min, std::int64_t max) const;
  [[nodiscard]] std::uint64_t bytes(const std::string& name) const;
  [[nodiscard]] double duration_s(const std::string& name) const;
  [[nodiscard]] bool boolean(const std::string& name) const;
  /// The one of `allowed` that was meant, whatever its letter case, hyphens and underscores.
  [[nodiscard]] std::string choice(const std::string& name, const Strings& allowed) const;
  /// The same, for each value of a repeatable option.
  [[nodiscard]] Strings choices(const std::string& name, const Strings& allowed) const;

  /// The row of `table` whose `name` was chosen.
  template <typename Table>
  [[nodiscard]] auto row(const std::string& name, const Table& table) const {
    Strings names;
    for (const auto& entry : table) names.emplace_back(entry.name);
    return table.at(index_of_choice(name, text(name), names));
  }

  [[noreturn]] static void refuse(const std::string& name, const std::string& why);

 private:
  static std::size_t index_of_choice(const std::string& name, const std::string& word, const Strings& allowed);

  Strings operands_;
  std::map<std::string, Strings> given_;
  std::map<std::string, std::string> defaults_;
};

/// One titled section of --help.
std::string describe_options(const std::string& title, const std::vector<Option>& options);

}  // namespace shakedown
