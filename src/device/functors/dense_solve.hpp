#pragma once

#include "device/functors/elements.hpp"

// One rank's part of a test matrix that is never stored in FP64, and products with it and its factors. The part is
// given by two column-major FP64 tables, with a line for each of its rows and for each of its columns.
namespace shakedown::device {

/// The columns of both tables. The last two are only in the table of rows.
enum TableColumn : std::uint8_t {
  /// Its place in the whole matrix. These ascend.
  kGlobalIndex,
  kScale,
  /// A row's entries right of the diagonal, or a column's below it, before the other's scale.
  kCoefficient,
  kDiagonal,
  /// How many of the part's columns lie left of the diagonal.
  kColumnsBefore,
};

SHAKEDOWN_HOST_DEVICE inline const double* table_column(const Matrix& table, TableColumn column) {
  return static_cast<const double*>(table.data) + table.offset(0, column);
}

/// One row of the part. With a seed of 0, each entry is a coefficient times a scale; with another, it is also times a
/// random number between -0.5 and 0.5.
class GeneratedRow {
 public:
  SHAKEDOWN_HOST_DEVICE GeneratedRow(const Matrix& rows, const Matrix& columns, std::int64_t row, std::uint64_t seed)
      : first_on_diagonal(static_cast<std::int64_t>(table_column(rows, kColumnsBefore)[row])),
        first_right(first_on_diagonal),
        diagonal(table_column(rows, kDiagonal)[row]),
        scale_(table_column(rows, kScale)[row]),
        coefficient_(table_column(rows, kCoefficient)[row]),
        seed_(random_bits(seed, static_cast<std::int64_t>(table_column(rows, kGlobalIndex)[row]))),
        column_indices_(table_column(columns, kGlobalIndex)),
        column_scales_(table_column(columns, kScale)),
        column_coefficients_(table_column(columns, kCoefficient)) {
    if (first_right < columns.rows && column_indices_[first_right] == table_column(rows, kGlobalIndex)[row]) {
      ++first_right;
    }
  }

  [[nodiscard]] SHAKEDOWN_HOST_DEVICE double left(std::int64_t column) const {
    return scale_ * column_coefficients_[column];
  }
  [[nodiscard]] SHAKEDOWN_HOST_DEVICE double right(std::int64_t column) const {
    return coefficient_ * column_scales_[column];
  }
  [[nodiscard]] SHAKEDOWN_HOST_DEVICE double random(std::int64_t column) const {
    const std::uint64_t bits = random_bits(seed_, static_cast<std::int64_t>(column_indices_[column]));
    return static_cast<double>(static_cast<std::int64_t>(bits >> 11U)) * 0x1p-53 - 0.5;
  }

  /// Equal when the row's diagonal entry is another rank's.
  std::int64_t first_on_diagonal;
  std::int64_t first_right;
  double diagonal;

 private:
  double scale_;
  double coefficient_;
  std::uint64_t seed_;
  const double* column_indices_;
  const double* column_scales_;
  const double* column_coefficients_;
};

/// Rounds the part into a column-major `target`.
struct GenerateMatrix {
  Matrix rows;
  Matrix columns;
  std::uint64_t seed = 0;
  Matrix target;

  [[nodiscard]] std::int64_t size() const { return target.rows * target.columns; }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t row = index % target.rows;
    const std::int64_t column = index / target.rows;
    const GeneratedRow entries(rows, columns, row, seed);
    double entry = entries.diagonal;
    if (column < entries.first_on_diagonal || column >= entries.first_right) {
      entry = column < entries.first_on_diagonal ? entries.left(column) : entries.right(column);
      if (seed != 0) entry *= entries.random(column);
    }
    store(target, row, column, entry);
  }
};

/// The sum of term(first) to term(end - 1). Several running sums let a CPU vectorise it and a GPU overlap its loads.
template <class Term>
SHAKEDOWN_HOST_DEVICE double sum_of_terms(std::int64_t first, std::int64_t end, Term term) {
  constexpr int kLanes = 16;
  double sums[kLanes] = {};
  for (; first + kLanes <= end; first += kLanes) {
#ifndef __CUDACC__
    // Unrolled in full before it is vectorised, this runs at half the speed.
#pragma GCC unroll 8
#endif
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += term(first + lane);
  }
  double total = 0;
  for (; first < end; ++first) total += term(first);
  for (const double sum : sums) total += sum;
  return total;
}

/// product = part * vector in FP64, with every entry formed anew.
struct MultiplyGenerated {
  Matrix rows;
  Matrix columns;
  std::uint64_t seed = 0;
  Span vector;
  Span product;
  /// Sums the magnitudes of the terms, for a norm.
  bool magnitudes = false;

  [[nodiscard]] std::int64_t size() const { return rows.rows; }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t row) const {
    const GeneratedRow entries(rows, columns, row, seed);
    const auto* x = static_cast<const double*>(vector.data);
    const auto sum = [&](auto finish) {
      const std::int64_t diagonal = entries.first_on_diagonal;
      const double middle = diagonal < entries.first_right ? entries.diagonal * x[diagonal] : 0;
      return sum_of_terms(0, diagonal, [&](std::int64_t at) { return finish(entries.left(at) * x[at], at); }) +
             (magnitudes ? fabs(middle) : middle) +
             sum_of_terms(entries.first_right, columns.rows,
                          [&](std::int64_t at) { return finish(entries.right(at) * x[at], at); });
    };
    double& result = static_cast<double*>(product.data)[row];
    if (seed == 0 && !magnitudes) {
      result = sum([](double term, std::int64_t /*column*/) { return term; });
      return;
    }
    result = sum([&](double term, std::int64_t column) {
      if (seed != 0) term *= entries.random(column);
      return magnitudes ? fabs(term) : term;
    });
  }
};

enum class MatrixPart : std::uint8_t { kBelowDiagonal, kOnDiagonal, kAboveDiagonal };

/// Multiplies a part of the FP32 `factors` by the first column of `vectors`, and the squares of its entries by the
/// second. It sums in FP64, without the vendor's library.
struct MultiplyTriangle {
  Matrix rows;
  Matrix columns;
  Matrix factors;
  MatrixPart part = MatrixPart::kOnDiagonal;
  Matrix vectors;
  Matrix products;

  [[nodiscard]] std::int64_t size() const { return rows.rows; }
  SHAKEDOWN_HOST_DEVICE void operator()(std::int64_t row) const {
    const GeneratedRow entries(rows, columns, row, 0);
    const std::int64_t bounds[] = {0, entries.first_on_diagonal, entries.first_right, columns.rows};
    const auto* x = static_cast<const double*>(vectors.data);
    double sum = 0;
    double sum_of_squares = 0;
    for (std::int64_t column = bounds[static_cast<int>(part)]; column < bounds[static_cast<int>(part) + 1]; ++column) {
      const double entry = static_cast<const float*>(factors.data)[factors.offset(row, column)];
      sum += entry * x[vectors.offset(column, 0)];
      sum_of_squares += entry * entry * x[vectors.offset(column, 1)];
    }
    store(products, row, 0, sum);
    store(products, row, 1, sum_of_squares);
  }
};

}  // namespace shakedown::device
