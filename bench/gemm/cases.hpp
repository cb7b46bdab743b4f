#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench/gemm/settings.hpp"
#include "core/fields.hpp"

// What the settings ask to be measured, and whether it fits in memory.
namespace shakedown::bench::gemm {

/// The memory that a rank has.
struct Room {
  double bytes = 0;
  /// Taken already, by the flush.
  double reserved_bytes = 0;
  bool on_cpu = false;

  [[nodiscard]] bool holds(const Problem& problem) const;
};

struct Case {
  /// "bf16 gemm of 64x64x64".
  std::string description;
  Fields params;
  Problem problem;
  /// Words that name the largest such case which would fit.
  std::function<std::string(const Room&)> largest_within;

  /// Why it does not fit in `room`, which is the memory `which`, and what would fit in `spare`. Nothing if it fits.
  [[nodiscard]] std::string lack_of_memory(const Room& room, std::string_view which, const Room& spare) const;
};

Case shape_case(const Precision& precision, const Shape& shape);

/// The settings have their defaults. For a search, these are the shapes that it was given.
std::vector<Case> list_cases(const Settings& settings);

}  // namespace shakedown::bench::gemm
