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
    const float value = deviation * random_normal(seed, index);
    if (target.type != DataType::kFp64) return store(target.data, target.type, index, value);
    // A float would leave half of a double's digits zero, and so half of its multiplier idle.
    constexpr double kNearlyOne = 1.0000000123456789;
    store(target.data, target.type, index, value * kNearlyOne);
  }
};

}  // namespace shakedown::device
