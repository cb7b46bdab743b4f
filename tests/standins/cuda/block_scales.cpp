#include "tests/standins/cuda/block_scales.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "tests/standins/cuda/machine.hpp"

namespace shakedown::standin {
namespace {

constexpr std::int64_t kTileOuter = 128;
constexpr std::int64_t kTileInner = 4;
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

bool is_fp4(const device::Matrix& lines) { return lines.type == device::DataType::kFp4Pair; }

std::int64_t rounded_up(std::int64_t count, std::int64_t unit) { return (count + unit - 1) / unit * unit; }

/// 16 FP4 values, or 32 FP8 ones.
std::int64_t bytes_per_block(const device::Matrix& lines) { return is_fp4(lines) ? 8 : 32; }

std::int64_t padded_blocks(const device::Matrix& lines) {
  return rounded_up(lines.columns, kTileInner * bytes_per_block(lines)) / bytes_per_block(lines);
}

float from_e4m3(unsigned bits) {
  const int exponent = static_cast<int>(bits >> 3U & 15U);
  const auto fraction = static_cast<float>(bits & 7U);
  if (exponent == 15 && fraction == 7) return kNan;
  const float magnitude = exponent == 0 ? std::ldexp(fraction, -9) : std::ldexp(8 + fraction, exponent - 10);
  return bits >= 128 ? -magnitude : magnitude;
}

float from_e2m1(unsigned bits) {
  constexpr std::array kMagnitudes{0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F};
  return bits >= 8 ? -kMagnitudes.at(bits - 8) : kMagnitudes.at(bits);
}

float from_scale(const device::Matrix& lines, unsigned bits) {
  if (is_fp4(lines)) return from_e4m3(bits & 127U);
  return bits == 255 ? kNan : std::ldexp(1.0F, static_cast<int>(bits) - 127);
}

}  // namespace

Range range_of_scales(const device::Matrix& lines, const void* scales) {
  require(scales != nullptr, "block scaling needs a scale pointer for both A and B");
  require(reinterpret_cast<std::uintptr_t>(scales) % 16 == 0, "block scales are not aligned to 16 bytes");
  return {scales, static_cast<std::size_t>(rounded_up(lines.rows, kTileOuter) * padded_blocks(lines))};
}

device::Matrix dequantised(const device::Matrix& lines, const void* scales, std::vector<float>& memory) {
  const std::int64_t depth = is_fp4(lines) ? 2 * lines.columns : lines.columns;
  memory.assign(static_cast<std::size_t>(lines.rows * depth), kNan);
  const std::int64_t tiles_per_row = padded_blocks(lines) / kTileInner;
  const auto count = static_cast<std::int64_t>(range_of_scales(lines, scales).bytes);
  for (std::int64_t position = 0; position < count; ++position) {
    const std::int64_t tile = position / (kTileOuter * kTileInner);
    const std::int64_t offset = position % (kTileOuter * kTileInner);
    const std::int64_t outer = tile / tiles_per_row * kTileOuter + offset % 16 / 4 * 32 + offset / 16;
    const std::int64_t first = (tile % tiles_per_row * kTileInner + offset % 4) * bytes_per_block(lines);
    const unsigned bits = static_cast<const std::uint8_t*>(scales)[position];
    if (outer >= lines.rows || first >= lines.columns) {
      require(bits == 0, "a scale beyond its matrix is not zero");
      continue;
    }
    const float scale = from_scale(lines, bits);
    float* values = memory.data() + outer * depth;
    for (std::int64_t column = first; column < std::min(first + bytes_per_block(lines), lines.columns); ++column) {
      const unsigned byte = static_cast<const std::uint8_t*>(lines.data)[lines.offset(outer, column)];
      if (is_fp4(lines)) {
        values[2 * column] = scale * from_e2m1(byte & 15U);
        values[2 * column + 1] = scale * from_e2m1(byte >> 4U);
      } else {
        values[column] = scale * from_e4m3(byte);
      }
    }
  }
  return device::host_span(memory).matrix(lines.rows, depth, device::Order::kRowMajor);
}

}  // namespace shakedown::standin
