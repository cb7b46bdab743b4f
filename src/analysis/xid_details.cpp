#include "analysis/xid_details.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

namespace shakedown::analysis {
namespace {

struct Nvlink5Unit {
  int code;
  std::string_view name;
  /// The low 10 bits of the first word before driver R575, and its low 7 bits since. Within a code, no word fits
  /// one unit by the old layout and another by the new.
  std::uint32_t old_id;
  std::uint32_t new_id;
};

constexpr auto kNvlink5Units = std::to_array<Nvlink5Unit>({
    {144, "saw_mvb", 0x021, 0x01},      {145, "rlw_ctrl", 0x062, 0x03},   {145, "rlw_remap", 0x082, 0x04},
    {145, "rlw_rspcol", 0x0a2, 0x05},   {145, "rlw_rxpipe", 0x0c2, 0x06}, {145, "rlw_src_track", 0x0e2, 0x07},
    {145, "rlw_tagstate", 0x102, 0x08}, {146, "tlw_ctrl", 0x123, 0x09},   {146, "tlw_rx", 0x143, 0x0a},
    {146, "tlw_rx", 0x143, 0x0b},       {146, "tlw_tx", 0x163, 0x0c},     {146, "tlw_tx", 0x163, 0x0d},
    {147, "trex", 0x184, 0x0e},         {148, "nvlpw", 0x005, 0x0f},      {149, "netir", 0x006, 0x18},
    {149, "bit_errors", 0x226, 0x13},   {149, "link_down", 0x1c6, 0x11},  {149, "firmware_event", 0x246, 0x14},
    {150, "mse_watchdog", 0x000, 0x00},
});

// From here on the status is one number, and not a set of flags.
constexpr int kFirstXidWithNumberedStatus = 149;

constexpr std::uint32_t bits(std::initializer_list<unsigned> positions) {
  std::uint32_t mask = 0;
  for (const unsigned position : positions) mask |= 1U << position;
  return mask;
}

template <typename Number>
std::optional<Number> number_after_last(std::string_view text, std::string_view marker, int base) {
  const std::size_t at = text.rfind(marker);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + marker.size());
  Number number{};
  if (std::from_chars(text.data(), text.data() + text.size(), number, base).ec != std::errc()) return std::nullopt;
  return number;
}

// The last "(0x1 0x2)" or "(0x1, 0x2)".
std::vector<std::uint32_t> hex_words(std::string_view text) {
  std::vector<std::uint32_t> words;
  const std::size_t open = text.rfind("(0x");
  if (open == std::string_view::npos) return words;
  text.remove_prefix(open + 1);
  while (text.starts_with("0x")) {
    std::uint32_t word = 0;
    const auto parsed = std::from_chars(text.data() + 2, text.data() + text.size(), word, 16);
    if (parsed.ec != std::errc()) return {};
    words.push_back(word);
    text.remove_prefix(static_cast<std::size_t>(parsed.ptr - text.data()));
    text.remove_prefix(std::min(text.find_first_not_of(", "), text.size()));
  }
  return words;
}

}  // namespace

std::optional<int> cited_xid(std::string_view text) {
  constexpr std::string_view kMarker = "caused by previous Xid ";
  // Most lines of a flood cite nothing, and a search from the front is the faster way to learn that.
  return contains(text, kMarker) ? number_after_last<int>(text, kMarker, 10) : std::nullopt;
}

std::string_view nvlink_error_class(std::string_view text) {
  constexpr std::size_t kFewestRegisters = 4;
  const std::vector<std::uint32_t> words = hex_words(text);
  if (words.size() < kFewestRegisters || words[0] == 0) return "";
  if (std::any_of(words.begin() + 1, words.end(), [](std::uint32_t word) { return word != 0; })) return "";
  std::uint32_t rest = words[0] & ~bits({0, 23, 30});
  if (rest == 0) return "ignorable";
  rest &= ~bits({1, 20});
  if (rest == 0) return "secondary";
  if ((rest & ~bits({4, 5})) == 0) return "parity";
  return (rest & ~bits({21, 22})) == 0 ? "signal" : "";
}

bool asks_for_reset(std::string_view text) {
  return contains(text, "RST: Yes, D-RST: ") || contains(text, "RST: No, D-RST: Yes");
}

std::optional<std::uint32_t> recovery_action(std::string_view text) {
  return contains(text, "action changed from") ? number_after_last<std::uint32_t>(text, " to 0x", 16) : std::nullopt;
}

std::string_view stated_severity(std::string_view text) {
  // By the opening words, since an SXid's marks would fit in the name of an Xid's process.
  if (text.starts_with("nvidia-nvswitch")) {
    if (contains(text, ", Non-fatal")) return "says_nonfatal";
    return contains(text, ", Fatal") ? "says_fatal" : "";
  }
  // "UNIT Fatal XC0 i0 Link 3 (...)"
  const std::string_view head = text.substr(0, text.rfind(" Link "));
  if (head.size() == text.size()) return "";
  const std::size_t fatal = head.rfind(" Fatal");
  const std::size_t nonfatal = head.rfind(" Nonfatal");
  if (fatal == nonfatal) return "";
  const bool is_fatal = nonfatal == std::string_view::npos || (fatal != std::string_view::npos && fatal > nonfatal);
  return is_fatal ? "says_fatal" : "says_nonfatal";
}

Strings nvlink5_errors(int code, std::string_view text) {
  const std::vector<std::uint32_t> words = hex_words(text);
  if (words.size() < 2 || stated_severity(text).empty()) return {};
  const std::uint32_t info = words[0];
  const std::uint32_t status = words[1];
  const auto* unit = std::ranges::find_if(kNvlink5Units, [&](const Nvlink5Unit& each) {
    return each.code == code && ((info & 0x3ffU) == each.old_id || (info & 0x7fU) == each.new_id);
  });
  if (unit == kNvlink5Units.end()) return {};
  const std::uint32_t subcode = (info >> 20U) & 0x3fU;
  if (unit->name == "link_down") return {fmt::format("link_down.{}", subcode)};
  if (subcode != 0) return {};
  if (code >= kFirstXidWithNumberedStatus) return {fmt::format("{}.{:#x}", unit->name, status)};
  Strings errors;
  for (std::uint32_t flag = 1; flag != 0; flag <<= 1U) {
    if ((status & flag) != 0) errors.push_back(fmt::format("{}.{:#x}", unit->name, flag));
  }
  return errors;
}

}  // namespace shakedown::analysis
