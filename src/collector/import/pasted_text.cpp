#include "collector/import/pasted_text.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "core/text.hpp"

namespace shakedown::importer {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 10> kReplacements{{{"\xef\xbb\xbf", ""},
                                                                                       {"\xe2\x80\x8b", ""},
                                                                                       {"\xc2\xa0", " "},
                                                                                       {"\xe2\x80\xaf", " "},
                                                                                       {"&nbsp;", " "},
                                                                                       {"\xe2\x88\x92", "-"},
                                                                                       {"\xe2\x80\x93", "-"},
                                                                                       {"\r\r\n", "\n"},
                                                                                       {"\r\n", "\n"},
                                                                                       {"\r", "\n"}}};

/// Each half of a surrogate pair is encoded alone, which spoils only letters that no format needs.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::string text;
  const auto add = [&text](unsigned byte) { text += static_cast<char>(byte); };
  for (std::size_t index = 0; index + 1 < bytes.size(); index += 2) {
    const auto byte = [&](bool second) { return unsigned{static_cast<std::uint8_t>(bytes[index + (second ? 1 : 0)])}; };
    const unsigned code = byte(!big_endian) << 8U | byte(big_endian);
    if (code >= 0x800) add(0xe0U | code >> 12U);
    if (code >= 0x80) add(code >= 0x800 ? 0x80U | (code >> 6U & 0x3fU) : 0xc0U | code >> 6U);
    add(code >= 0x80 ? 0x80U | (code & 0x3fU) : code);
  }
  return text;
}

std::string decoded(std::string_view bytes) {
  const bool has_two = bytes.size() > 3;
  if (bytes.starts_with("\xff\xfe") || (has_two && bytes[0] != 0 && bytes[1] == 0 && bytes[3] == 0))
    return from_utf16(bytes, false);
  if (bytes.starts_with("\xfe\xff") || (has_two && bytes[0] == 0 && bytes[1] != 0 && bytes[2] == 0))
    return from_utf16(bytes, true);
  return std::string(bytes);
}

std::string without_colours(std::string_view text) {
  std::string plain;
  for (std::size_t escape = 0; (escape = text.find("\x1b[")) != std::string_view::npos;) {
    plain += text.substr(0, escape);
    const std::size_t letter = text.find_first_not_of("0123456789;?", escape + 2);
    text.remove_prefix(letter == std::string_view::npos ? text.size() : letter + 1);
  }
  return plain += text;
}

}  // namespace

std::string plain_text(std::string_view bytes) {
  std::string text = without_colours(decoded(bytes));
  std::erase(text, '\0');
  for (const auto& [from, to] : kReplacements) text = replace_all(std::move(text), from, to);
  return text;
}

}  // namespace shakedown::importer
