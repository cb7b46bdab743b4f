#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "device/views.hpp"

// What functors are built from: reading and writing elements of any type, hashing and counting.
namespace shakedown::device {

template <class To, class From>
SHAKEDOWN_HOST_DEVICE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

SHAKEDOWN_HOST_DEVICE inline float bf16_to_float(std::uint16_t bits) {
  return same_bits<float>(std::uint32_t{bits} << 16U);
}

/// Rounds to nearest, ties to even.
SHAKEDOWN_HOST_DEVICE inline std::uint16_t float_to_bf16(float value) {
  const auto bits = same_bits<std::uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return 0x7fff;
  return static_cast<std::uint16_t>((bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U);
}

SHAKEDOWN_HOST_DEVICE inline float fp16_to_float(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16U;
  const std::uint32_t magnitude = bits & 0x7fffU;
  if (magnitude >= 0x7c00U) return same_bits<float>(sign | 0x7f800000U | (magnitude << 13U));
  if (magnitude >= 0x0400U) return same_bits<float>(sign | ((magnitude << 13U) + 0x38000000U));
  return same_bits<float>(sign | same_bits<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
}

/// Rounds to nearest, ties to even.
SHAKEDOWN_HOST_DEVICE inline std::uint16_t float_to_fp16(float value) {
  const auto bits = same_bits<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7fffffffU;
  std::uint32_t half = 0;
  if (magnitude > 0x7f800000U) {
    half = 0x7fffU;
  } else if (magnitude >= 0x47800000U) {
    half = 0x7c00U;
  } else if (magnitude >= 0x38800000U) {
    half = (magnitude - 0x38000000U + 0xfffU + ((magnitude >> 13U) & 1U)) >> 13U;
  } else {
    // Floats near 0.5 are 2^-24 apart, as subnormal halves are, so this sum does the rounding.
    half = same_bits<std::uint32_t>(same_bits<float>(magnitude) + 0.5F) - 0x3f000000U;
  }
  return static_cast<std::uint16_t>(((bits >> 16U) & 0x8000U) | half);
}

SHAKEDOWN_HOST_DEVICE inline float fp8_to_float(std::uint8_t bits) {
  const std::uint32_t sign = (bits & 0x80U) << 24U;
  const std::uint32_t magnitude = bits & 0x7fU;
  if (magnitude == 0x7fU) return same_bits<float>(0x7fc00000U);
  if (magnitude >= 0x08U) return same_bits<float>(sign | ((magnitude << 20U) + 0x3c000000U));
  return same_bits<float>(sign | same_bits<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-9F));
}

/// Rounds to nearest, ties to even. Anything beyond 448 becomes 448, as it does in a GPU's own conversion.
SHAKEDOWN_HOST_DEVICE inline std::uint8_t float_to_fp8(float value) {
  const auto bits = same_bits<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7fffffffU;
  std::uint32_t byte = 0;
  if (magnitude > 0x7f800000U) return 0x7f;
  if (magnitude >= 0x43e00000U) {
    byte = 0x7eU;
  } else if (magnitude >= 0x3c800000U) {
    byte = (magnitude - 0x3c000000U + 0x7ffffU + ((magnitude >> 20U) & 1U)) >> 20U;
  } else {
    byte = same_bits<std::uint32_t>(same_bits<float>(magnitude) + 0x1p14F) - 0x46800000U;
  }
  return static_cast<std::uint8_t>(((bits >> 24U) & 0x80U) | byte);
}

/// From the low four bits. The magnitudes are 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
SHAKEDOWN_HOST_DEVICE inline float fp4_to_float(std::uint32_t bits) {
  constexpr std::uint32_t kHalvesByCode = 0xc8643210U;
  return static_cast<float>((kHalvesByCode >> (4 * (bits & 7U))) & 0xfU) * ((bits & 8U) == 0 ? 0.5F : -0.5F);
}

/// Rounds to nearest, ties to even, and saturates. The type has no NaN.
SHAKEDOWN_HOST_DEVICE inline std::uint32_t float_to_fp4(float value) {
  const float magnitude = fabsf(value);
  std::uint32_t code = 0;
  for (; code < 7; ++code) {
    const float midpoint = (fp4_to_float(code) + fp4_to_float(code + 1)) / 2;
    if (code % 2 == 0 ? magnitude <= midpoint : magnitude < midpoint) break;
  }
  return code | ((same_bits<std::uint32_t>(value) >> 28U) & 8U);
}

/// Element `index` of an array of `type`. Real is float or double.
template <class Real>
SHAKEDOWN_HOST_DEVICE Real load(const void* data, DataType type, std::int64_t index) {
  switch (type) {
    case DataType::kFp64:
      return static_cast<Real>(static_cast<const double*>(data)[index]);
    case DataType::kFp32:
      return static_cast<const float*>(data)[index];
    case DataType::kFp16:
      return fp16_to_float(static_cast<const std::uint16_t*>(data)[index]);
    case DataType::kBf16:
      return bf16_to_float(static_cast<const std::uint16_t*>(data)[index]);
    case DataType::kInt64:
      return static_cast<Real>(static_cast<const std::int64_t*>(data)[index]);
    case DataType::kInt32:
      return static_cast<Real>(static_cast<const std::int32_t*>(data)[index]);
    case DataType::kFp8:
      return fp8_to_float(static_cast<const std::uint8_t*>(data)[index]);
    case DataType::kUint8:
    case DataType::kFp4Pair:
      break;
  }
  return static_cast<const std::uint8_t*>(data)[index];
}

/// For an integer type, `value` must be in range.
template <class Real>
SHAKEDOWN_HOST_DEVICE void store(void* data, DataType type, std::int64_t index, Real value) {
  switch (type) {
    case DataType::kFp64:
      static_cast<double*>(data)[index] = value;
      break;
    case DataType::kFp32:
      static_cast<float*>(data)[index] = static_cast<float>(value);
      break;
    case DataType::kFp16:
      static_cast<std::uint16_t*>(data)[index] = float_to_fp16(static_cast<float>(value));
      break;
    case DataType::kBf16:
      static_cast<std::uint16_t*>(data)[index] = float_to_bf16(static_cast<float>(value));
      break;
    case DataType::kInt64:
      static_cast<std::int64_t*>(data)[index] = static_cast<std::int64_t>(value);
      break;
    case DataType::kInt32:
      static_cast<std::int32_t*>(data)[index] = static_cast<std::int32_t>(value);
      break;
    case DataType::kFp8:
      static_cast<std::uint8_t*>(data)[index] = float_to_fp8(static_cast<float>(value));
      break;
    case DataType::kUint8:
    case DataType::kFp4Pair:
      static_cast<std::uint8_t*>(data)[index] = static_cast<std::uint8_t>(value);
      break;
  }
}

template <class Real>
SHAKEDOWN_HOST_DEVICE Real load(const Matrix& matrix, std::int64_t row, std::int64_t column) {
  return load<Real>(matrix.data, matrix.type, matrix.offset(row, column));
}

template <class Real>
SHAKEDOWN_HOST_DEVICE void store(const Matrix& matrix, std::int64_t row, std::int64_t column, Real value) {
  store(matrix.data, matrix.type, matrix.offset(row, column), value);
}

/// The element's bits, widened with zeros.
SHAKEDOWN_HOST_DEVICE inline std::uint64_t load_bits(const Span& span, std::int64_t index) {
  switch (element_bytes(span.type)) {
    case 8:
      return static_cast<const std::uint64_t*>(span.data)[index];
    case 4:
      return static_cast<const std::uint32_t*>(span.data)[index];
    case 2:
      return static_cast<const std::uint16_t*>(span.data)[index];
    default:
      return static_cast<const std::uint8_t*>(span.data)[index];
  }
}

/// 64 random bits that depend only on the arguments (the SplitMix64 generator, at step `index`).
SHAKEDOWN_HOST_DEVICE inline std::uint64_t random_bits(std::uint64_t seed, std::int64_t index) {
  std::uint64_t bits = seed + (static_cast<std::uint64_t>(index) + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

/// A standard normal number that depends only on the arguments.
SHAKEDOWN_HOST_DEVICE inline float random_normal(std::uint64_t seed, std::int64_t index) {
  // The Box-Muller transform. The first number is never 0.
  const std::uint64_t bits = random_bits(random_bits(seed, 0), index);
  const float first = static_cast<float>((bits >> 40U) + 1) * 0x1p-24F;
  const float second = static_cast<float>(bits & 0xffffffU) * 0x1p-24F;
  constexpr float kTwoPi = 6.2831853F;
  return sqrtf(-2 * logf(first)) * cosf(kTwoPi * second);
}

/// Adds one to the int64 at the start of `counter`, from any number of threads.
SHAKEDOWN_HOST_DEVICE inline void count_one(const Span& counter) {
#ifdef __CUDA_ARCH__
  atomicAdd(static_cast<unsigned long long*>(counter.data), 1ULL);
#else
  __atomic_fetch_add(static_cast<std::int64_t*>(counter.data), 1, __ATOMIC_RELAXED);
#endif
}

}  // namespace shakedown::device
