#include "bench/gemm/problem.hpp"

#include <fmt/core.h>

#include <cmath>
#include <vector>

#include "core/error.hpp"
#include "core/text.hpp"

namespace shakedown::bench::gemm {
namespace {

/// Keeps the bytes of any shape within 63 bits, and each extent within the int that BLAS takes.
constexpr std::int64_t kLargestExtent = std::int64_t{1} << 28;

double real(std::int64_t integer) { return static_cast<double>(integer); }

}  // namespace

Shape parse_shape(std::string_view text) {
  const Strings parts = split(to_lower(text), 'x');
  std::vector<std::int64_t> extents;
  for (const std::string& part : parts) {
    const auto extent = parse_integer(part);
    if (extent && *extent >= 1 && *extent <= kLargestExtent) extents.push_back(*extent);
  }
  if (parts.size() != 3 || extents.size() != 3) {
    throw InputError(fmt::format("'{}' is not a shape; write MxNxK, each from 1 to {}, such as 2048x2048x2048",
                                 printable(text), kLargestExtent));
  }
  return {extents[0], extents[1], extents[2]};
}

std::string Problem::description() const {
  return fmt::format("{} gemm of {}x{}x{}", name_of(type), shape.m, shape.n, shape.k);
}

double Problem::flop() const { return 2 * real(shape.m) * real(shape.n) * real(shape.k); }

double Problem::memory_bytes(bool emulated) const {
  const double answer = real(shape.m * shape.n);
  const double operands = real(shape.m * shape.k) + real(shape.k * shape.n) + answer;
  const double checksums = real((2 * shape.m) + shape.n + shape.k);
  return (real(element_bytes(type)) * (operands + answer)) + (emulated ? 4 * operands : 0) + (8 * checksums);
}

double Problem::checksum_tolerance() const {
  const double k = real(shape.k);
  // Tensor cores truncate their sums, so that error grows with K, and not with its root.
  const double narrow_type_error = type == device::DataType::kFp32 ? 0 : 0x1p-8 + (k * 0x1p-26);
  const double relative_error = narrow_type_error + (0x1p-23 * std::sqrt(k));
  // A row is N elements of about sqrt(K), whose errors add as a random walk. The margin is some 14 standard
  // deviations, and the constant covers the long tails of small shapes.
  constexpr double kMargin = 6;
  constexpr double kSmallShape = 32;
  return kMargin * relative_error * std::sqrt((k + kSmallShape) * (real(shape.n) + kSmallShape));
}

}  // namespace shakedown::bench::gemm
