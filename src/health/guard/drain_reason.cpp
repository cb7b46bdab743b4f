#include "health/guard/drain_reason.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/text.hpp"

namespace shakedown::health {
namespace {

constexpr std::string_view kPrefix = "shakedown: ";
constexpr std::size_t kLongestTextBytes = 200;
constexpr std::array<std::string_view, 4> kKindNames{"fault", "fatal", "boot", "ordered"};

// Slurm adds these to a reason, each after " : ". Anything else there is a person's.
bool is_added_by_slurm(std::string_view text) {
  constexpr std::array<std::string_view, 5> kAdditions{" : Not responding", " : ResumeTimeout reached",
                                                       " : reboot issued", " : reboot complete", " : reboot timed out"};
  while (!text.empty()) {
    const auto* const addition =
        std::ranges::find_if(kAdditions, [&](std::string_view known) { return text.starts_with(known); });
    if (addition == kAdditions.end()) return false;
    text.remove_prefix(addition->size());
  }
  return true;
}

std::string shortened(std::string text) {
  if (text.size() <= kLongestTextBytes) return text;
  std::size_t size = kLongestTextBytes - 3;
  const auto continues_a_character = [](char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; };
  while (continues_a_character(text[size])) --size;
  return text.substr(0, size) + "...";
}

}  // namespace

std::string format_reason(const DrainReason& reason) {
  return fmt::format("{}{} [{}{}{}]", kPrefix, shortened(printable(reason.text)),
                     kKindNames.at(static_cast<std::size_t>(reason.kind)), reason.drill ? ", drill" : "",
                     reason.replacing ? ", replacing" : "");
}

std::optional<DrainReason> parse_reason(std::string_view reason) {
  const std::size_t open = reason.rfind(" [");
  const std::size_t close = reason.find(']', open);
  if (!reason.starts_with(kPrefix) || close == std::string_view::npos || open < kPrefix.size()) return std::nullopt;
  if (!is_added_by_slurm(reason.substr(close + 1))) return std::nullopt;
  const std::string_view tags = reason.substr(open + 2, close - open - 2);
  const auto* const kind = std::ranges::find(kKindNames, tags.substr(0, tags.find(',')));
  if (kind == kKindNames.end()) return std::nullopt;
  return DrainReason{.text = std::string(reason.substr(kPrefix.size(), open - kPrefix.size())),
                     .kind = static_cast<DrainKind>(kind - kKindNames.begin()),
                     .drill = contains(tags, ", drill"),
                     .replacing = contains(tags, ", replacing")};
}

}  // namespace shakedown::health
