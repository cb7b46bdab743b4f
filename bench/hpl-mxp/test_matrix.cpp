#include "bench/hpl-mxp/test_matrix.hpp"

#include <algorithm>
#include <cmath>

namespace shakedown::bench::hpl {
namespace {

using device::DataType;
using device::Matrix;
using device::Span;

constexpr std::int64_t kRowTableColumns = device::kColumnsBefore + 1;
constexpr std::int64_t kColumnTableColumns = device::kCoefficient + 1;

enum Stream : std::uint8_t { kRowScales, kColumnScales, kRightSide, kEntries };

/// From 0 to 1.
double uniform(std::uint64_t seed, Stream stream, std::int64_t index) {
  return static_cast<double>(device::random_bits(device::random_bits(seed, stream), index) >> 11U) * 0x1p-53;
}

double scale_from(double fraction) { return fraction < 0.5 ? -1 - 2 * fraction : 2 * fraction; }

Matrix as_table(const device::Buffer& buffer, std::int64_t columns) {
  return buffer.span().matrix(buffer.span().count / columns, columns, device::Order::kColumnMajor);
}

Span half_of(const device::Buffer& buffer, int which) {
  return buffer.span().slice(which * buffer.span().count / 2, buffer.span().count / 2);
}

}  // namespace

double FasiHigham::condition_number(std::int64_t n) const {
  double norm = 0;
  double left_sum = 0;
  for (std::int64_t row = 0; row < n; ++row) {
    const double shift = a * b * static_cast<double>(row);
    norm = std::max(norm, left_sum + 1 + shift + static_cast<double>(n - 1 - row) * std::abs(shift - b));
    left_sum += std::abs(shift - a);
  }
  // The inverse has no negative entry, so its norm is the largest element of the solution for a vector of ones.
  double inverse_norm = 0;
  double forward = std::pow(1 + a, static_cast<double>(n - 1));
  double later_sum = 0;
  for (std::int64_t row = n - 1; row >= 0; --row, forward /= 1 + a) {
    const double element = forward + b * later_sum;
    inverse_norm = std::max(inverse_norm, element);
    later_sum += element;
  }
  return norm * inverse_norm;
}

FasiHigham FasiHigham::for_size(std::int64_t n) {
  constexpr double kConditionNumber = 1000;
  constexpr int kBisections = 20;
  // b times N has settled to four digits by the largest of these.
  const std::int64_t size = std::max<std::int64_t>(n, 100);
  const std::int64_t sample = std::min<std::int64_t>(size, 100'000);
  double b = 0;
  double step = 4 / static_cast<double>(sample);
  for (int bisection = 0; bisection < kBisections; ++bisection, step /= 2) {
    if (FasiHigham{(b + step) / 2, b + step}.condition_number(sample) <= kConditionNumber) b += step;
  }
  b *= static_cast<double>(sample) / static_cast<double>(size);
  return {b / 2, b};
}

double row_scale(std::uint64_t seed, std::int64_t row) { return scale_from(uniform(seed, kRowScales, row)); }

double column_scale(std::uint64_t seed, std::int64_t column) {
  return scale_from(uniform(seed, kColumnScales, column));
}

Vector right_side(const Problem& problem) {
  Vector b;
  for (std::int64_t row = 0; row < problem.n; ++row) b.push_back(uniform(problem.seed, kRightSide, row) - 0.5);
  return b;
}

TestMatrix::TestMatrix(const LocalPart& part)
    : part_(part),
      entry_seed_(part.problem.matrix.is_dominant ? device::random_bits(part.problem.seed, kEntries) | 1U : 0),
      row_table_(part.device.allocate(DataType::kFp64, kRowTableColumns * part.matrix.rows)),
      column_table_(part.device.allocate(DataType::kFp64, kColumnTableColumns * part.matrix.columns)),
      inputs_(part.device.allocate(DataType::kFp64, 2 * part.matrix.columns)),
      outputs_(part.device.allocate(DataType::kFp64, 2 * part.matrix.rows)) {}

void TestMatrix::fill_tables(const Vector& diagonal) const {
  const Problem& problem = part_.problem;
  const FasiHigham base = FasiHigham::for_size(problem.n);
  const auto fill = [&](const mpi::CyclicAxis& axis, const device::Buffer& buffer, bool of_rows) {
    Vector table(static_cast<std::size_t>(buffer.span().count));
    for (std::int64_t local = 0; local < axis.local_length(); ++local) {
      const auto cell = [&](device::TableColumn column) -> double& {
        return table[static_cast<std::size_t>(column * axis.local_length() + local)];
      };
      const std::int64_t global = axis.global_index(local);
      const double shift = base.a * base.b * static_cast<double>(global);
      double on_diagonal = 1;
      cell(device::kGlobalIndex) = static_cast<double>(global);
      if (global < problem.n && problem.matrix.is_dominant) {
        cell(device::kScale) = cell(device::kCoefficient) = 1;
        on_diagonal = diagonal[static_cast<std::size_t>(global)];
      } else if (global < problem.n) {
        cell(device::kScale) = (of_rows ? row_scale : column_scale)(problem.seed, global);
        cell(device::kCoefficient) = cell(device::kScale) * (shift - (of_rows ? base.b : base.a));
        on_diagonal = row_scale(problem.seed, global) * (1 + shift) * column_scale(problem.seed, global);
      }
      if (!of_rows) continue;
      cell(device::kDiagonal) = on_diagonal;
      cell(device::kColumnsBefore) = static_cast<double>(part_.columns.local_before(global));
    }
    part_.device.copy(device::host_span(table), buffer.span(), *part_.stream);
    part_.stream->synchronize();
  };
  fill(part_.rows, row_table_, true);
  fill(part_.columns, column_table_, false);
}

double TestMatrix::generate(const mpi::ProcessGrid& grid) {
  const Vector ones(static_cast<std::size_t>(part_.problem.n), 1);
  fill_tables(ones);
  // A dominant diagonal is 1 more than the magnitudes of the rest of its row.
  if (part_.problem.matrix.is_dominant) fill_tables(multiply(ones, true, grid));
  part_.device.launch(device::GenerateMatrix{as_table(row_table_, kRowTableColumns),
                                             as_table(column_table_, kColumnTableColumns), entry_seed_, part_.matrix},
                      *part_.stream);
  return largest_magnitude(multiply(ones, true, grid));
}

Vector TestMatrix::times(const Vector& x, const mpi::ProcessGrid& grid) const { return multiply(x, false, grid); }

Vector TestMatrix::multiply(const Vector& x, bool magnitudes, const mpi::ProcessGrid& grid) const {
  part_.scatter(x, part_.columns, half_of(inputs_, 0));
  part_.device.launch(
      device::MultiplyGenerated{as_table(row_table_, kRowTableColumns), as_table(column_table_, kColumnTableColumns),
                                entry_seed_, half_of(inputs_, 0), half_of(outputs_, 0), magnitudes},
      *part_.stream);
  return part_.sum_by_rows(half_of(outputs_, 0), grid);
}

TestMatrix::Products TestMatrix::stored_times(device::MatrixPart which, const Vector& x, const Vector& weights,
                                              const mpi::ProcessGrid& grid) const {
  part_.scatter(x, part_.columns, half_of(inputs_, 0));
  part_.scatter(weights, part_.columns, half_of(inputs_, 1));
  part_.device.launch(
      device::MultiplyTriangle{as_table(row_table_, kRowTableColumns), as_table(column_table_, kColumnTableColumns),
                               part_.matrix, which, as_table(inputs_, 2), as_table(outputs_, 2)},
      *part_.stream);
  return {part_.sum_by_rows(half_of(outputs_, 0), grid), part_.sum_by_rows(half_of(outputs_, 1), grid)};
}

}  // namespace shakedown::bench::hpl
