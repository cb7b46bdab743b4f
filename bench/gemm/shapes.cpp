#include "bench/gemm/shapes.hpp"

#include <fmt/core.h>

#include <optional>

#include "core/error.hpp"
#include "core/text.hpp"

namespace shakedown::bench::gemm {
namespace {

/// Keeps the bytes of any shape within 63 bits, and each extent within the int that BLAS takes.
constexpr std::int64_t kLargestExtent = std::int64_t{1} << 28;
constexpr std::size_t kMostInASweep = 10'000;

std::optional<std::int64_t> parse_extent(std::string_view text) {
  const auto extent = parse_integer(trim(text));
  return extent && *extent >= 1 && *extent <= kLargestExtent ? extent : std::nullopt;
}

void require_sweepable(std::size_t count, std::string_view text) {
  if (count <= kMostInASweep) return;
  throw InputError(fmt::format("'{}' has more than {} steps", printable(text), kMostInASweep));
}

void append_range(std::string_view text, std::vector<std::int64_t>& sizes) {
  const std::size_t dots = text.find("..");
  const std::string_view rest = dots == std::string_view::npos ? text : text.substr(dots + 2);
  const std::size_t plus = dots == std::string_view::npos ? dots : rest.find('+');
  const auto first = parse_extent(text.substr(0, dots));
  const auto last = parse_extent(rest.substr(0, plus));
  const auto step = plus == std::string_view::npos ? 0 : parse_extent(rest.substr(plus + 1));
  if (!first || !last || !step || *last < *first) {
    throw InputError(fmt::format(
        "'{}' is not a size from 1 to {} or a rising range; write 4096, 256..4096 to double, or 256..4096+256 to add",
        printable(text), kLargestExtent));
  }
  for (std::int64_t size = *first; size <= *last; size += *step == 0 ? size : *step) {
    sizes.push_back(size);
    require_sweepable(sizes.size(), text);
  }
}

}  // namespace

double Shape::flop() const { return 2 * real(m) * real(n) * real(k); }

std::string Shape::text() const { return fmt::format("{}x{}x{}", m, n, k); }

Shape parse_shape(std::string_view text) {
  const Strings parts = split(to_lower(text), 'x');
  std::vector<std::int64_t> extents;
  for (const std::string& part : parts) {
    if (const auto extent = parse_extent(part)) extents.push_back(*extent);
  }
  if (parts.size() != 3 || extents.size() != 3) {
    throw InputError(fmt::format("'{}' is not a shape; write MxNxK, each from 1 to {}, such as 2048x2048x2048",
                                 printable(text), kLargestExtent));
  }
  return {extents[0], extents[1], extents[2]};
}

std::vector<std::int64_t> parse_sizes(std::string_view text) {
  std::vector<std::int64_t> sizes;
  for (const std::string& range : text.empty() ? Strings{""} : split(text, ',')) append_range(range, sizes);
  return sizes;
}

std::vector<Shape> parse_sweep(std::string_view text) {
  const Strings sides = split(to_lower(text), 'x');
  std::vector<Shape> shapes;
  if (sides.size() <= 1) {
    for (const std::int64_t side : parse_sizes(text)) shapes.push_back({side, side, side});
    return shapes;
  }
  if (sides.size() != 3) {
    throw InputError(
        fmt::format("'{}' needs one range or three, such as 256..4096 or 256..4096x4096x4096", printable(text)));
  }
  const std::vector<std::int64_t> ms = parse_sizes(sides[0]);
  const std::vector<std::int64_t> ns = parse_sizes(sides[1]);
  const std::vector<std::int64_t> ks = parse_sizes(sides[2]);
  require_sweepable(ms.size() * ns.size() * ks.size(), text);
  for (const std::int64_t m : ms) {
    for (const std::int64_t n : ns) {
      for (const std::int64_t k : ks) shapes.push_back({m, n, k});
    }
  }
  return shapes;
}

}  // namespace shakedown::bench::gemm
