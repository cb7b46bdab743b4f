#pragma once

#include "device/functors/elements.hpp"

// Filling and checking the operands of a GEMM, block-scaled ones too, without the library under test.
// `lines` is an operand seen with K along its rows: a, or b transposed. `scales` is empty unless it is block-scaled.
namespace shakedown::device {

/// The values along K that share a scale: MXFP8 has 32, and NVFP4 16.
SHAKEDOWN_HOST_DEVICE constexpr std::int64_t scale_block(DataType type) { return type == DataType::kFp4Pair ? 16 : 32; }

/// Scales lie in whole tiles of 128 lines by 4 blocks, with zeros beyond the operand.
SHAKEDOWN_HOST_DEVICE constexpr std::int64_t scale_count(DataType type, std::int64_t lines, std::int64_t k) {
  const std::int64_t tile_depth = 4 * scale_block(type);
  return (lines + 127) / 128 * ((k + tile_depth - 1) / tile_depth) * 512;
}

SHAKEDOWN_HOST_DEVICE inline std::int64_t depth_of(const Matrix& lines) {
  return lines.columns * values_per_element(lines.type);
}

/// The scale of value `k` of a line. Tiles follow each other along K first.
SHAKEDOWN_HOST_DEVICE inline std::uint8_t& scale_of(const Matrix& lines, const Span& scales, std::int64_t line,
                                                    std::int64_t k) {
  const std::int64_t block = lines.type == DataType::kFp4Pair ? k / 16 : k / 32;
  const std::int64_t tile = line / 128 * scale_count(lines.type, 1, depth_of(lines)) + block / 4 * 512;
  return static_cast<std::uint8_t*>(scales.data)[tile + line % 32 * 16 + line % 128 / 32 * 4 + block % 4];
}

/// NVFP4's scales are E4M3. MXFP8's are the exponent of a float, which is rounded up here so that nothing saturates.
SHAKEDOWN_HOST_DEVICE inline std::uint8_t encode_scale(DataType type, float scale) {
  if (type == DataType::kFp4Pair) return float_to_fp8(scale);
  return static_cast<std::uint8_t>((same_bits<std::uint32_t>(scale) + 0x7fffffU) >> 23U);
}

SHAKEDOWN_HOST_DEVICE inline float decode_scale(DataType type, std::uint8_t bits) {
  if (type == DataType::kFp4Pair) return fp8_to_float(bits);
  return bits == 0 ? 0x1p-127F : same_bits<float>(std::uint32_t{bits} << 23U);
}

/// Value `k` of a line, with its scale applied.
SHAKEDOWN_HOST_DEVICE inline double load_scaled(const Matrix& lines, const Span& scales, std::int64_t line,
                                                std::int64_t k) {
  if (scales.count == 0) return load<double>(lines, line, k);
  const double scale = decode_scale(lines.type, scale_of(lines, scales, line, k));
  if (lines.type != DataType::kFp4Pair) return scale * load<double>(lines, line, k);
  const std::uint32_t pair = static_cast<const std::uint8_t*>(lines.data)[lines.offset(line, k / 2)];
  return scale * fp4_to_float(k % 2 == 0 ? pair : pair >> 4U);
}

/// Writes the values that `value_at(k)` gives to one element of a line.
template <class ValueAt>
SHAKEDOWN_HOST_DEVICE void store_values(const Matrix& lines, std::int64_t line, std::int64_t column,
                                        const ValueAt& value_at) {
  if (lines.type != DataType::kFp4Pair) return store(lines, line, column, value_at(column));
  static_cast<std::uint8_t*>(lines.data)[lines.offset(line, column)] =
      static_cast<std::uint8_t>(float_to_fp4(value_at(2 * column)) | float_to_fp4(value_at(2 * column + 1)) << 4U);
}

/// Standard normal values, quantised as training does it: each block is scaled to fill its type's range.
/// K is a whole number of blocks.
struct FillNormalBlocks {
  Matrix lines;
  Span scales;
  std::uint64_t seed = 0;

  [[nodiscard]] std::int64_t size() const { return lines.rows * depth_of(lines) / scale_block(lines.type); }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t block = scale_block(lines.type);
    float values[32] = {};  // NOLINT(modernize-avoid-c-arrays): a kernel cannot index a std::array
    float largest = 0;
    for (std::int64_t place = 0; place < block; ++place) {
      values[place] = random_normal(seed, index * block + place);
      largest = fmaxf(largest, fabsf(values[place]));
    }
    const std::int64_t line = index * block / depth_of(lines);
    const std::int64_t first = index * block % depth_of(lines);
    const std::uint8_t bits = encode_scale(lines.type, largest / (lines.type == DataType::kFp4Pair ? 6.0F : 448.0F));
    scale_of(lines, scales, line, first) = bits;
    const float inverse = bits == 0 ? 0 : 1 / decode_scale(lines.type, bits);
    const std::int64_t packing = values_per_element(lines.type);
    for (std::int64_t column = first / packing; column < (first + block) / packing; ++column) {
      store_values(lines, line, column, [&](std::int64_t k) { return values[k - first] * inverse; });
    }
  }
};

/// An operand of -1, 0 and 1, whose products every type sums exactly. Its lines repeat but for their signs, so that a
/// small table of sums gives every element of a product. In a block-scaled operand, half the blocks are doubled.
struct SmallIntegers {
  std::uint64_t seed = 0;
  std::uint64_t sign_seed = 0;
  std::int64_t period = 1;
  /// 0 when there are no scales.
  std::int64_t block = 0;

  [[nodiscard]] SHAKEDOWN_HOST_DEVICE int sign(std::int64_t line) const {
    return (random_bits(sign_seed, line) & 1U) == 0 ? 1 : -1;
  }
  [[nodiscard]] SHAKEDOWN_HOST_DEVICE int digit(std::int64_t line, std::int64_t k) const {
    return static_cast<int>(((random_bits(seed, k * period + line % period) >> 32U) * 3) >> 32U) - 1;
  }
  [[nodiscard]] SHAKEDOWN_HOST_DEVICE int scale(std::int64_t line, std::int64_t k) const {
    return block == 0 ? 1 : 1 + static_cast<int>(random_bits(~seed, k / block * period + line % period) & 1U);
  }
};

struct FillSmallIntegers {
  Matrix lines;
  Span scales;
  SmallIntegers integers;

  [[nodiscard]] std::int64_t size() const { return lines.rows * lines.columns; }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t line = index / lines.columns;
    const std::int64_t column = index % lines.columns;
    const int sign = integers.sign(line);
    store_values(lines, line, column,
                 [&](std::int64_t k) { return static_cast<float>(sign * integers.digit(line, k)); });
    const std::int64_t first = column * values_per_element(lines.type);
    if (scales.count == 0 || first % integers.block != 0) return;
    scale_of(lines, scales, line, first) = encode_scale(lines.type, static_cast<float>(integers.scale(line, first)));
  }
};

/// Adds to `counter` for each element of a product of SmallIntegers that is not its true value. Where a 16-bit type
/// cannot hold that value, either neighbour will do.
struct CountInexact {
  Matrix answer;
  SmallIntegers a;
  SmallIntegers b;
  /// The products of a's first `period` lines with b's, row by row and without their signs, as int64.
  Span sums;
  Span counter;

  [[nodiscard]] std::int64_t size() const { return answer.rows * answer.columns; }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t row = index / answer.columns;
    const std::int64_t column = index % answer.columns;
    const std::int64_t sum = static_cast<const std::int64_t*>(sums.data)[row % a.period * b.period + column % b.period];
    std::int64_t spacing = 1;
    if (element_bytes(answer.type) == 2) {
      const std::int64_t exact_below = answer.type == DataType::kBf16 ? 256 : 2048;
      while (sum >= exact_below * spacing || -sum >= exact_below * spacing) spacing *= 2;
    }
    const double error =
        fabs(load<double>(answer, row, column) - static_cast<double>(sum * a.sign(row) * b.sign(column)));
    // Written so that NaN fails.
    const bool is_right = (sum & (spacing - 1)) == 0 ? error == 0 : error < static_cast<double>(spacing);
    if (!is_right) count_one(counter);
  }
};

/// An operand times a vector, in FP64: a sum for each line, or with `across_lines` for each k. A row of `parts` gets
/// a sum in pieces, which gives a GPU enough threads.
struct WeighOperand {
  Matrix lines;
  Span scales;
  Span weights;
  Matrix parts;
  bool across_lines = false;

  [[nodiscard]] std::int64_t size() const { return parts.rows * parts.columns; }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t output = index % parts.rows;
    const std::int64_t part = index / parts.rows;
    const std::int64_t end = weights.count * (part + 1) / parts.columns;
    double sum = 0;
    for (std::int64_t term = weights.count * part / parts.columns; term < end; ++term) {
      sum += static_cast<const double*>(weights.data)[term] *
             load_scaled(lines, scales, across_lines ? term : output, across_lines ? output : term);
    }
    store(parts, output, part, sum);
  }
};

}  // namespace shakedown::device
