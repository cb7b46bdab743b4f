#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "device/views.hpp"

namespace shakedown::bench::gemm {

/// An M x K matrix times a K x N one.
struct Shape {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  bool operator==(const Shape&) const = default;
};

/// "MxNxK". Throws InputError.
Shape parse_shape(std::string_view text);

/// Inputs and output have one type.
struct Problem {
  device::DataType type = device::DataType::kFp32;
  Shape shape;

  /// "bf16 gemm of 64x64x64".
  [[nodiscard]] std::string description() const;
  [[nodiscard]] double flop() const;
  /// The operands, a copy of the answer and the checksums; and FP32 copies for a device that emulates the type.
  [[nodiscard]] double memory_bytes(bool emulated) const;
  /// How far rounding can take a row of the answer, summed with random signs, from its true sum, when the inputs are
  /// standard normal.
  [[nodiscard]] double checksum_tolerance() const;
};

}  // namespace shakedown::bench::gemm
