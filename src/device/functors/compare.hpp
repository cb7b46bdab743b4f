#pragma once

#include "device/functors/elements.hpp"
#include "device/functors/pattern.hpp"

// Each adds to `counter`, an int64 on the device. device/inspect.hpp runs them and returns the count.
namespace shakedown::device {

struct CountMismatches {
  Span actual;
  Pattern expected;
  Span counter;

  [[nodiscard]] std::int64_t size() const { return actual.count; }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t index) const {
    if (load<double>(actual.data, actual.type, index) != expected.value(actual.type, index)) count_one(counter);
  }
};

/// Compares bits. Both spans have one type and one count.
struct CountDifferences {
  Span left;
  Span right;
  Span counter;

  [[nodiscard]] std::int64_t size() const { return left.count; }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t index) const {
    if (load_bits(left, index) != load_bits(right, index)) count_one(counter);
  }
};

struct CountNonFinite {
  Span values;
  Span counter;

  [[nodiscard]] std::int64_t size() const { return values.count; }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t index) const {
    constexpr std::uint64_t kExponent = 0x7ff0000000000000U;
    const auto bits = same_bits<std::uint64_t>(load<double>(values.data, values.type, index));
    if ((bits & kExponent) == kExponent) count_one(counter);
  }
};

}  // namespace shakedown::device
