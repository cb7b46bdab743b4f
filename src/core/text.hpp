#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shakedown {

using Strings = std::vector<std::string>;

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
bool contains(std::string_view text, std::string_view part);
std::string replace_all(std::string text, std::string_view from, std::string_view to);

/// Every piece, empty ones too. Empty text has no pieces.
Strings split(std::string_view text, char separator);
/// The pieces between runs of white space.
Strings split_words(std::string_view text);
/// Lines without their LF or CRLF, and without a leading byte-order mark.
Strings split_lines(std::string_view text);
std::string join(const Strings& pieces, std::string_view separator);
/// The last `count` lines that are not blank.
Strings last_lines(std::string_view text, std::size_t count);

/// The number, when the whole text is one.
std::optional<std::int64_t> parse_integer(std::string_view text, int base = 10);
std::optional<double> parse_real(std::string_view text);

/// One line that is safe on a terminal: control characters and invalid UTF-8 become \xNN.
std::string printable(std::string_view text);

/// A command as a person would type it. For display: commands never run through a shell.
std::string quote_command(const Strings& words);

/// "1 node", "2 nodes".
std::string count_of(std::size_t count, std::string_view noun);

/// "did you mean 'x'?" when a choice is near `word`, and otherwise the list of choices.
std::string suggest(std::string_view word, const Strings& choices);

/// Rows as aligned columns of printable text, each line starting with `indent`.
std::string format_table(const std::vector<Strings>& rows, std::string_view indent = "");

}  // namespace shakedown
