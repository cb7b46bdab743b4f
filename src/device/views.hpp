#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

/// Marks code that runs in a loop on the CPU and in a kernel on the GPU.
#ifdef __CUDACC__
#define SHAKEDOWN_HOST_DEVICE __host__ __device__
#else
#define SHAKEDOWN_HOST_DEVICE
#endif

// Views own nothing and are passed by value. The host must not read through a view of a device's memory.
namespace shakedown::device {

enum class DataType : std::uint8_t {
  kFp64,
  kFp32,
  kFp16,
  kBf16,
  kInt64,
  kInt32,
  kUint8,
  /// E4M3: up to 448, with NaN and no infinity.
  kFp8,
  /// A byte of two E2M1 values that are neighbours along K, the first in the low bits. All but GEMM see only the byte.
  kFp4Pair,
};

/// "fp64", "fp32", "fp16", "bf16", "int64", "int32", "uint8", "fp8", "fp4".
std::string_view name_of(DataType type);
/// The reverse. Throws InputError.
DataType parse_data_type(std::string_view name);

SHAKEDOWN_HOST_DEVICE constexpr std::int64_t element_bytes(DataType type) {
  switch (type) {
    case DataType::kFp64:
    case DataType::kInt64:
      return 8;
    case DataType::kFp32:
    case DataType::kInt32:
      return 4;
    case DataType::kFp16:
    case DataType::kBf16:
      return 2;
    case DataType::kUint8:
    case DataType::kFp8:
    case DataType::kFp4Pair:
      break;
  }
  return 1;
}

SHAKEDOWN_HOST_DEVICE constexpr std::int64_t values_per_element(DataType type) {
  return type == DataType::kFp4Pair ? 2 : 1;
}

/// FP8 and FP4, which can be moved and multiplied, but never hold a sum.
constexpr bool is_narrow(DataType type) { return type == DataType::kFp8 || type == DataType::kFp4Pair; }

enum class Order : std::uint8_t { kRowMajor, kColumnMajor };

/// Element (r, c) is `r * row_stride + c * column_stride` elements after `data`.
struct Matrix {
  void* data = nullptr;
  DataType type = DataType::kFp32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;

  [[nodiscard]] Matrix transposed() const { return {data, type, columns, rows, column_stride, row_stride}; }
  /// Throws std::out_of_range.
  [[nodiscard]] Matrix block(std::int64_t first_row, std::int64_t first_column, std::int64_t row_count,
                             std::int64_t column_count) const;
  [[nodiscard]] SHAKEDOWN_HOST_DEVICE std::int64_t offset(std::int64_t row, std::int64_t column) const {
    return row * row_stride + column * column_stride;
  }
};

/// Adjacent elements.
struct Span {
  void* data = nullptr;
  DataType type = DataType::kUint8;
  std::int64_t count = 0;

  [[nodiscard]] std::size_t bytes() const { return static_cast<std::size_t>(count * element_bytes(type)); }
  /// Throws std::out_of_range.
  [[nodiscard]] Span slice(std::int64_t first, std::int64_t slice_count) const;
  /// The same bytes as another type, less any part of an element at the end.
  [[nodiscard]] Span as(DataType other) const;
  /// The first rows * columns elements. Throws std::out_of_range.
  [[nodiscard]] Matrix matrix(std::int64_t rows, std::int64_t columns, Order order) const;
};

template <class Element>
constexpr DataType data_type_of() {
  if constexpr (std::is_same_v<Element, double>) {
    return DataType::kFp64;
  } else if constexpr (std::is_same_v<Element, float>) {
    return DataType::kFp32;
  } else if constexpr (std::is_same_v<Element, std::int64_t>) {
    return DataType::kInt64;
  } else if constexpr (std::is_same_v<Element, std::int32_t>) {
    return DataType::kInt32;
  } else {
    static_assert(std::is_same_v<Element, std::uint8_t>, "no DataType has this element");
    return DataType::kUint8;
  }
}

/// A vector or an array on the host, as one end of `Device::copy`.
template <class Container>
Span host_span(Container& elements) {
  return {elements.data(), data_type_of<typename Container::value_type>(), static_cast<std::int64_t>(elements.size())};
}

}  // namespace shakedown::device
