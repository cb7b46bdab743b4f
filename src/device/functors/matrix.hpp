#pragma once

#include "device/functors/elements.hpp"

namespace shakedown::device {

/// Copies between matrices of one shape, in any layouts and types.
struct Convert {
  Matrix from;
  Matrix to;
  double factor = 1;

  [[nodiscard]] std::int64_t size() const { return to.rows * to.columns; }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t index) const {
    // Neighbouring indices write neighbouring elements.
    const bool by_rows = to.column_stride < to.row_stride;
    const std::int64_t length = by_rows ? to.columns : to.rows;
    const std::int64_t row = by_rows ? index / length : index % length;
    const std::int64_t column = by_rows ? index % length : index / length;
    store(to, row, column, factor * load<double>(from, row, column));
  }
};

/// product = matrix * vector, summed in FP64 without the vendor's library: for checking that library's answers.
struct MultiplyVector {
  Matrix matrix;
  Span vector;
  Span product;

  [[nodiscard]] std::int64_t size() const { return matrix.rows; }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t row) const {
    double sum = 0;
    for (std::int64_t column = 0; column < matrix.columns; ++column) {
      sum += load<double>(matrix, row, column) * load<double>(vector.data, vector.type, column);
    }
    store(product.data, product.type, row, sum);
  }
};

/// The softmax of each row. When causal, the last row sees every column and each row above it one fewer.
struct SoftmaxRows {
  Matrix scores;
  Matrix weights;
  bool causal = false;

  [[nodiscard]] std::int64_t size() const { return scores.rows; }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t row) const {
    const std::int64_t seen = causal ? scores.columns - (scores.rows - 1 - row) : scores.columns;
    auto largest = load<float>(scores, row, 0);
    for (std::int64_t column = 1; column < seen; ++column) largest = fmaxf(largest, load<float>(scores, row, column));
    float total = 0;
    for (std::int64_t column = 0; column < seen; ++column) total += expf(load<float>(scores, row, column) - largest);
    for (std::int64_t column = 0; column < scores.columns; ++column) {
      store(weights, row, column, column < seen ? expf(load<float>(scores, row, column) - largest) / total : 0.0F);
    }
  }
};

}  // namespace shakedown::device
