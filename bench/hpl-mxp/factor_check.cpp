#include "bench/hpl-mxp/factor_check.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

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

/// Two probes tell an entry from its row's diagonal unless their signs agree there, so these leave 1 entry in 128.
constexpr unsigned kProbes = 8;

Vector probe(const Problem& problem, unsigned which) {
  Vector v;
  for (std::int64_t index = 0; index < problem.n; ++index) {
    v.push_back((device::random_bits(~problem.seed, index) >> which & 1U) != 0 ? 1 : -1);
  }
  return v;
}

/// A v - L U v for a v of signs, and the squares of what rounding allows it. Those do not depend on the signs.
struct Misfit {
  Vector errors;
  Vector variance_on_diagonal;
  Vector variance_off_diagonal;
};

Misfit misfit_of(const Vector& v, Multiples multiples, const TestMatrix& matrix, const mpi::ProcessGrid& grid) {
  const auto square = [](double value) { return value * value; };
  const Vector ones(v.size(), 1);
  const auto above = matrix.stored_times(MatrixPart::kAboveDiagonal, v, ones, grid);
  const auto on = matrix.stored_times(MatrixPart::kOnDiagonal, v, ones, grid);

  Vector uv(v.size());
  Vector passed_on(v.size());
  for (std::size_t row = 0; row < v.size(); ++row) {
    uv[row] = on.plain[row] + above.plain[row];
    passed_on[row] = square(multiples.of_all_terms) * (on.by_squares[row] + above.by_squares[row]) +
                     square(multiples.of_rounded_terms) * above.by_squares[row];
  }
  const auto below = matrix.stored_times(MatrixPart::kBelowDiagonal, uv, passed_on, grid);

  Misfit misfit{matrix.times(v, grid), on.by_squares, below.by_squares};
  for (std::size_t row = 0; row < v.size(); ++row) {
    misfit.errors[row] -= uv[row] + below.plain[row];
    misfit.variance_on_diagonal[row] *= square(multiples.of_all_terms);
    misfit.variance_off_diagonal[row] += square(multiples.of_all_terms) * above.by_squares[row];
  }
  return misfit;
}

double in_tolerances(double error, double variance) { return error == 0 ? 0 : error / std::sqrt(variance); }

}  // namespace

// The rounding error of a diagonal entry would hide the far smaller entries beside it. Times its own sign it is the
// same for every probe, so half the difference of two probes is free of it: it sums the columns where they disagree.
double factor_error(const Problem& problem, const TestMatrix& matrix, const mpi::ProcessGrid& grid) {
  const auto n = static_cast<std::size_t>(problem.n);
  Vector least(n, std::numeric_limits<double>::infinity());
  Vector most(n, -std::numeric_limits<double>::infinity());
  Vector whole(n);
  Vector off_diagonal(n);
  double largest = 0;
  for (unsigned which = 0; which < kProbes; ++which) {
    const Vector v = probe(problem, which);
    const Misfit misfit = misfit_of(v, multiples_for(problem), matrix, grid);
    for (std::size_t row = 0; row < n; ++row) {
      const double error = v[row] * misfit.errors[row];
      least[row] = std::min(least[row], error);
      most[row] = std::max(most[row], error);
      whole[row] = in_tolerances(error, misfit.variance_on_diagonal[row] + misfit.variance_off_diagonal[row]);
      off_diagonal[row] = in_tolerances((most[row] - least[row]) / 2, misfit.variance_off_diagonal[row]);
    }
    largest = std::max({largest, largest_magnitude(whole), largest_magnitude(off_diagonal)});
  }
  return grid.group().all_reduce(largest, mpi::Reduction::kMax);
}

}  // namespace shakedown::bench::hpl
