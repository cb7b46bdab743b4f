#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>

// For the parsers of kernel logs. Each take function removes what it recognises from the front of `text`.
namespace shakedown::node::cursor {

inline constexpr auto kDigit = [](char letter) { return letter >= '0' && letter <= '9'; };
inline constexpr auto kBlank = [](char letter) { return letter == ' ' || letter == '\t' || letter == '\r'; };

inline bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

template <typename Test>
std::string_view take_while(std::string_view& text, Test test) {
  std::size_t length = 0;
  while (length < text.size() && test(text[length])) ++length;
  const std::string_view run(text.data(), length);
  text.remove_prefix(length);
  return run;
}

template <typename Number>
std::optional<Number> take_number(std::string_view& text) {
  const std::string_view digits = take_while(text, kDigit);
  Number number{};
  if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

inline std::string_view without_blanks(std::string_view text) {
  take_while(text, kBlank);
  while (!text.empty() && (kBlank(text.back()) || text.back() == '\n')) text.remove_suffix(1);
  return text;
}

}  // namespace shakedown::node::cursor
