#include "device/views.hpp"

#include <fmt/core.h>

#include <array>
#include <stdexcept>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"

namespace shakedown::device {
namespace {

constexpr std::array<std::pair<DataType, std::string_view>, 9> kNames{{
    {DataType::kFp64, "fp64"},
    {DataType::kFp32, "fp32"},
    {DataType::kFp16, "fp16"},
    {DataType::kBf16, "bf16"},
    {DataType::kInt64, "int64"},
    {DataType::kInt32, "int32"},
    {DataType::kUint8, "uint8"},
    {DataType::kFp8, "fp8"},
    {DataType::kFp4Pair, "fp4"},
}};

void require_within(std::int64_t first, std::int64_t count, std::int64_t available, std::string_view noun) {
  if (first < 0 || count < 0 || count > available - first) {
    throw std::out_of_range(fmt::format("a view of {} {} has no {} of them from {}", available, noun, count, first));
  }
}

void* advance(void* data, DataType type, std::int64_t elements) {
  return static_cast<std::byte*>(data) + elements * element_bytes(type);
}

}  // namespace

std::string_view name_of(DataType type) {
  for (const auto& entry : kNames) {
    if (entry.first == type) return entry.second;
  }
  throw std::invalid_argument("a data type has no name");
}

DataType parse_data_type(std::string_view name) {
  Strings choices;
  for (const auto& entry : kNames) {
    if (entry.second == name) return entry.first;
    choices.emplace_back(entry.second);
  }
  throw InputError(fmt::format("'{}' is not a data type: {}", printable(name), suggest(name, choices)));
}

Matrix Matrix::block(std::int64_t first_row, std::int64_t first_column, std::int64_t row_count,
                     std::int64_t column_count) const {
  require_within(first_row, row_count, rows, "rows");
  require_within(first_column, column_count, columns, "columns");
  return {
      advance(data, type, offset(first_row, first_column)), type, row_count, column_count, row_stride, column_stride};
}

Span Span::slice(std::int64_t first, std::int64_t slice_count) const {
  require_within(first, slice_count, count, "elements");
  return {advance(data, type, first), type, slice_count};
}

Span Span::as(DataType other) const { return {data, other, count * element_bytes(type) / element_bytes(other)}; }

Matrix Span::matrix(std::int64_t rows, std::int64_t columns, Order order) const {
  if (rows < 0 || columns < 0 || (columns > 0 && rows > count / columns)) {
    throw std::out_of_range(fmt::format("{} elements do not hold a {} x {} matrix", count, rows, columns));
  }
  if (order == Order::kRowMajor) return {data, type, rows, columns, columns, 1};
  return {data, type, rows, columns, 1, rows};
}

}  // namespace shakedown::device
