#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/text.hpp"

namespace shakedown::node {

/// Finds where any of many texts may be, at a speed that does not depend on how many they are.
///
/// It looks up 8 bytes at every fourth byte. A needle of 11 bytes covers one such window wherever it lies.
class NeedleFilter {
 public:
  static constexpr std::size_t kNeedleBytes = 11;

  /// Throws std::invalid_argument for a needle that is too short.
  explicit NeedleFilter(const Strings& needles);

  /// An offset inside the first needle, or inside an earlier text that is much like one. npos when there is neither.
  [[nodiscard]] std::size_t find(std::string_view text) const;

 private:
  /// By hash: whether it is worth searching `windows_`.
  std::vector<std::uint8_t> maybe_;
  /// Sorted.
  std::vector<std::uint64_t> windows_;
};

}  // namespace shakedown::node
