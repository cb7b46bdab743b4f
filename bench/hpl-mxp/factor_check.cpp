#include "bench/hpl-mxp/factor_check.hpp"

#include <algorithm>
#include <cmath>

namespace shakedown::bench::hpl {
namespace {

using device::MatrixPart;

/// An element of L U v is a sum of terms l * u * v. Its tolerance is a multiple of their root sum of squares.
struct Multiples {
  double of_all_terms = 0;
  /// Only the terms that have no factor from a diagonal are rounded to the low precision.
  double of_rounded_terms = 0;
};

Multiples multiples_for(const Problem& problem) {
  // An entry is rounded to FP32 once in each step, and then once for each row of its own block at most.
  const std::int64_t width = std::min(problem.block, problem.n);
  const std::int64_t roundings = problem.n / width + width + kAlignment;
  // Our own roundings are unbiased, and add up like random numbers. Tensor cores may truncate, and that adds up in
  // step.
  constexpr double kDeviations = 32;
  constexpr double kTruncation = 8 * 0x1p-10;
  const double biased = problem.precision.is_true_fp32() ? 0 : kTruncation * std::sqrt(static_cast<double>(problem.n));
  // The terms of one entry have one sign, so its partial sums are several times their root sum of squares.
  constexpr double kGrowth = 16;
  return {kGrowth * 0x1p-24 * static_cast<double>(roundings), kDeviations * problem.precision.roundoff + biased};
}

/// Random signs on a random half of the elements, or on the other half. The rows in which it is zero are free of the
/// diagonal's rounding error, which would hide the far smaller entries beside it.
Vector probe(const Problem& problem, std::uint64_t half) {
  Vector v;
  for (std::int64_t index = 0; index < problem.n; ++index) {
    const std::uint64_t bits = device::random_bits(~problem.seed, index);
    v.push_back((bits & 1U) != half ? 0 : (bits & 2U) != 0 ? 1 : -1);
  }
  return v;
}

double error_for(const Vector& v, Multiples multiples, const TestMatrix& matrix, const mpi::ProcessGrid& grid) {
  const auto square = [](double value) { return value * value; };
  Vector v_squared(v.size());
  std::ranges::transform(v, v_squared.begin(), square);
  const auto above = matrix.stored_times(MatrixPart::kAboveDiagonal, v, v_squared, grid);
  const auto on = matrix.stored_times(MatrixPart::kOnDiagonal, v, v_squared, grid);

  Vector uv(v.size());
  Vector variance(v.size());
  Vector passed_on(v.size());
  for (std::size_t row = 0; row < v.size(); ++row) {
    uv[row] = on.plain[row] + above.plain[row];
    variance[row] = square(multiples.of_all_terms) * (on.by_squares[row] + above.by_squares[row]);
    passed_on[row] = variance[row] + square(multiples.of_rounded_terms) * above.by_squares[row];
  }
  const auto below = matrix.stored_times(MatrixPart::kBelowDiagonal, uv, passed_on, grid);

  Vector errors = matrix.times(v, grid);
  for (std::size_t row = 0; row < v.size(); ++row) {
    errors[row] -= uv[row] + below.plain[row];
    if (errors[row] != 0) errors[row] /= std::sqrt(variance[row] + below.by_squares[row]);
  }
  return largest_magnitude(errors);
}

}  // namespace

double factor_error(const Problem& problem, const TestMatrix& matrix, const mpi::ProcessGrid& grid) {
  double largest = 0;
  for (const std::uint64_t half : {0U, 1U}) {
    largest = std::max(largest, error_for(probe(problem, half), multiples_for(problem), matrix, grid));
  }
  return grid.group().all_reduce(largest, mpi::Reduction::kMax);
}

}  // namespace shakedown::bench::hpl
