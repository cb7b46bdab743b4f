#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Shapes and sweeps as the command line spells them. Bad text throws InputError.
namespace shakedown::bench::gemm {

inline double real(std::int64_t integer) { return static_cast<double>(integer); }

/// An M x K matrix times a K x N one.
struct Shape {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;

  auto operator<=>(const Shape&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it
  [[nodiscard]] double flop() const;
  /// "MxNxK".
  [[nodiscard]] std::string text() const;
};

Shape parse_shape(std::string_view text);

/// A list, with commas, of "N", "FIRST..LAST", which doubles, and "FIRST..LAST+STEP".
std::vector<std::int64_t> parse_sizes(std::string_view text);

/// Sizes alone give cubes. "SIZESxSIZESxSIZES" gives every combination, with K changing fastest.
std::vector<Shape> parse_sweep(std::string_view text);

}  // namespace shakedown::bench::gemm
