#pragma once

#include "device/functors/elements.hpp"

// Payloads in which every bit varies, for data that is only moved. The spans are of int64.
namespace shakedown::device {

struct FillBits {
  Span target;
  std::uint64_t seed = 0;

  [[nodiscard]] std::int64_t size() const { return target.count; }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t index) const {
    static_cast<std::uint64_t*>(target.data)[index] = random_bits(seed, index);
  }
};

/// Adds to `counter` for each word that is not as FillBits left it.
struct CountWrongWords {
  Span actual;
  std::uint64_t seed = 0;
  Span counter;

  [[nodiscard]] std::int64_t size() const { return actual.count; }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t index) const {
    if (static_cast<const std::uint64_t*>(actual.data)[index] != random_bits(seed, index)) count_one(counter);
  }
};

}  // namespace shakedown::device
