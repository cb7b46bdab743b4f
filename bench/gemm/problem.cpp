#include "bench/gemm/problem.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "device/functors/operand.hpp"

namespace shakedown::bench::gemm {

using device::DataType;

const Precision& precision_named(std::string_view name) {
  const auto* precision = std::ranges::find(kPrecisions, name, &Precision::name);
  if (precision == kPrecisions.end()) throw std::invalid_argument(fmt::format("there is no precision '{}'", name));
  return *precision;
}

std::vector<std::int64_t> Problem::product_rows() const {
  return expert_rows.empty() ? std::vector{shape.m} : expert_rows;
}

std::string Problem::unsuitability() const {
  // An element is about sqrt(K), and FP16 ends at eight times the root of this.
  constexpr std::int64_t kDeepestFp16 = std::int64_t{1} << 26;
  if (precision.types.output == DataType::kFp16 && shape.k > kDeepestFp16) {
    return fmt::format("fp16 would overflow with K above {}", kDeepestFp16);
  }
  // Tensor cores take these types only in lines of 16 bytes, and scales only for whole blocks.
  const std::int64_t k_unit = precision.types.block_scaled ? 32 : 16;
  constexpr std::int64_t kNUnit = 8;
  if (!is_narrow(precision.types.input) || (shape.k % k_unit == 0 && shape.n % kNUnit == 0)) return "";
  return fmt::format("{} needs N to be a multiple of {}, and K of {}", precision.name, kNUnit, k_unit);
}

std::int64_t Problem::scale_bytes(std::int64_t lines) const {
  return precision.types.block_scaled ? device::scale_count(precision.types.input, lines, shape.k) : 0;
}

double Problem::memory_bytes(bool on_cpu) const {
  const device::GemmTypes& types = precision.types;
  const double line_bytes = real(shape.k * element_bytes(types.input)) / real(values_per_element(types.input));
  const std::vector<std::int64_t> rows = product_rows();
  double bytes = 2 * real(shape.m) * real(shape.n * element_bytes(types.output));
  for (const std::int64_t m : rows)
    bytes += real(m + shape.n) * line_bytes + real(scale_bytes(m) + scale_bytes(shape.n));

  const double most_rows = real(std::ranges::max(rows));
  const double wide_copies = (most_rows + real(shape.n)) * real(shape.k) + most_rows * real(shape.n);
  if (on_cpu && element_bytes(types.input) <= 2) bytes += 4 * wide_copies;
  const double parts = real(std::max(shape.m, shape.k)) * real(checksum_parts(std::max(shape.n, shape.k)));
  return bytes + 8 * (parts + 3 * real(shape.m) + 2 * real(shape.n) + real(shape.k));
}

double Problem::checksum_tolerance() const {
  const double k = real(shape.k);
  const double n = real(shape.n);
  // The checksums are summed in FP64 too, so beside FP64 their own error counts.
  const double sum_error =
      precision.types.input == DataType::kFp64 ? 0x1p-51 * std::sqrt(k + n) : 0x1p-23 * std::sqrt(k);
  // Tensor cores truncate their sums, so that error grows with K, and not with its root.
  const double truncation = precision.rounding == 0 ? 0 : k * (precision.types.tf32 ? 0x1p-25 : 0x1p-26);
  // A row is N elements of about sqrt(K), whose errors add as a random walk. The margin is some 14 standard
  // deviations, and the constant covers the long tails of small shapes.
  constexpr double kMargin = 6;
  constexpr double kSmallShape = 32;
  return kMargin * (precision.rounding + truncation + sum_error) * std::sqrt((k + kSmallShape) * (n + kSmallShape));
}

std::int64_t checksum_parts(std::int64_t terms) { return std::clamp<std::int64_t>(terms / 128, 1, 32); }

}  // namespace shakedown::bench::gemm
