#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bench/gemm/shapes.hpp"
#include "device/operations.hpp"

namespace shakedown::bench::gemm {

struct Precision {
  std::string_view name = "fp32";
  device::GemmTypes types;
  /// How much rounding the inputs or the output can change an element, relative to a typical one.
  double rounding = 0;
};

/// FP8 and FP4 give BF16, as they do in training. FP8 is allowed more because Hopper sums it in 13 bits at first.
inline constexpr std::array<Precision, 8> kPrecisions{{
    {"fp64", {device::DataType::kFp64, device::DataType::kFp64}},
    {"fp32", {device::DataType::kFp32, device::DataType::kFp32}},
    {"tf32", {.input = device::DataType::kFp32, .output = device::DataType::kFp32, .tf32 = true}, 0x1p-9},
    {"fp16", {device::DataType::kFp16, device::DataType::kFp16}, 0x1p-11},
    {"bf16", {device::DataType::kBf16, device::DataType::kBf16}, 0x1p-8},
    {"fp8", {device::DataType::kFp8, device::DataType::kBf16}, 0x1p-7},
    {"mxfp8", {.input = device::DataType::kFp8, .output = device::DataType::kBf16, .block_scaled = true}, 0x1p-7},
    {"nvfp4", {.input = device::DataType::kFp4Pair, .output = device::DataType::kBf16, .block_scaled = true}, 0x1p-7},
}};

/// Throws std::invalid_argument.
const Precision& precision_named(std::string_view name);

struct Problem {
  Precision precision;
  Shape shape;
  /// In a grouped GEMM the M rows are divided among experts, each with its own K x N weights. None is 0.
  std::vector<std::int64_t> expert_rows;

  /// The rows of each separate product.
  [[nodiscard]] std::vector<std::int64_t> product_rows() const;
  /// Why no device can multiply this shape in this precision, or nothing.
  [[nodiscard]] std::string unsuitability() const;
  /// The bytes of scales that an operand of that many rows or columns needs.
  [[nodiscard]] std::int64_t scale_bytes(std::int64_t lines) const;
  /// The operands, a copy of the answer and the checksums; and FP32 copies for a CPU that emulates the type.
  [[nodiscard]] double memory_bytes(bool on_cpu) const;
  /// How far rounding can take a row of the answer, summed with random signs, from its true sum, when the inputs are
  /// standard normal.
  [[nodiscard]] double checksum_tolerance() const;
};

/// The pieces in which a checksum of that many terms is summed.
std::int64_t checksum_parts(std::int64_t terms);

}  // namespace shakedown::bench::gemm
