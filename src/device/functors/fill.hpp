#pragma once

#include "device/functors/elements.hpp"

namespace shakedown::device {

struct FillConstant {
  Span target;
  double value = 0;

  [[nodiscard]] std::int64_t size() const { return target.count; }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t index) const { store(target.data, target.type, index, value); }
};

/// Normal random numbers with mean 0, for a floating-point target. Equal seeds give equal bits on like devices; a CPU
/// and a GPU may round differently.
struct FillNormal {
  Span target;
  std::uint64_t seed = 0;
  float deviation = 1;

  [[nodiscard]] std::int64_t size() const { return target.count; }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t index) const {
    // The Box-Muller transform. The first number is never 0.
    const std::uint64_t bits = random_bits(random_bits(seed, 0), index);
    const float first = static_cast<float>((bits >> 40U) + 1) * 0x1p-24F;
    const float second = static_cast<float>(bits & 0xffffffU) * 0x1p-24F;
    constexpr float kTwoPi = 6.2831853F;
    store(target.data, target.type, index, deviation * sqrtf(-2 * logf(first)) * cosf(kTwoPi * second));
  }
};

}  // namespace shakedown::device
