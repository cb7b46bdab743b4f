#include "bench/hpl-mxp/solver.hpp"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "bench/hpl-mxp/factor_check.hpp"
#include "core/time.hpp"

namespace shakedown::bench::hpl {

std::string Outcome::fault() const {
  if (std::isinf(factor_error) || std::isinf(residual)) return "wrong answer: the solve met a NaN or an infinity";
  if (factor_error >= 1) {
    return fmt::format("wrong answer: L times U differs from the matrix by {:.3g} times what rounding allows",
                       factor_error);
  }
  if (residual < kResidualLimit) return "";
  return fmt::format("wrong answer: the scaled residual is {:.3g} after {} steps, and must be under {}", residual,
                     steps, kResidualLimit);
}

Solver::Solver(const Problem& problem, int rank, device::Device& device)
    : part_(problem, rank, device),
      matrix_(part_),
      factorisation_(part_),
      substitution_(part_),
      right_side_(right_side(problem)) {}

Refinement Solver::refine(const mpi::ProcessGrid& grid) const {
  return hpl::refine({.multiply = [&](const Vector& x) { return matrix_.times(x, grid); },
                      .precondition = [&](const Vector& b) { return substitution_.solve(b, grid); },
                      .agree = [&](double own) { return grid.group().all_reduce(own, mpi::Reduction::kMax); },
                      .matrix_norm = matrix_norm_,
                      .right_side = right_side_});
}

double Solver::check_factors(const mpi::ProcessGrid& grid) const { return factor_error(part_.problem, matrix_, grid); }

Outcome Solver::solve(const mpi::ProcessGrid& grid) {
  // Each stage lasts until its slowest rank is through.
  double last_s = monotonic_time_s();
  const auto lap_s = [&] {
    grid.group().barrier();
    const double start_s = std::exchange(last_s, monotonic_time_s());
    return last_s - start_s;
  };
  Outcome outcome;
  generate(grid);
  outcome.generate_s = lap_s();
  outcome.within_factor = factor(grid);
  outcome.factor_s = lap_s();
  const Refinement refinement = refine(grid);
  outcome.refine_s = lap_s();
  outcome.factor_error = check_factors(grid);
  outcome.check_s = lap_s();
  outcome.steps = refinement.steps;
  outcome.residual = refinement.residual;
  for (double* time_s : {&outcome.generate_s, &outcome.factor_s, &outcome.refine_s, &outcome.check_s}) {
    *time_s = grid.group().all_reduce(*time_s, mpi::Reduction::kMax);
  }
  FactorTimes& within = outcome.within_factor;
  for (double* time_s : {&within.update_s, &within.panel_s, &within.broadcast_s}) {
    *time_s = grid.group().all_reduce(*time_s, mpi::Reduction::kSum) / grid.group().size();
  }
  return outcome;
}

}  // namespace shakedown::bench::hpl
