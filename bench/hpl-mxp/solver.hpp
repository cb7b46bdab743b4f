#pragma once

#include <string>

#include "bench/hpl-mxp/factorisation.hpp"
#include "bench/hpl-mxp/substitution.hpp"
#include "bench/hpl-mxp/test_matrix.hpp"

namespace shakedown::bench::hpl {

/// One solve. Every rank has the same values.
struct Outcome {
  double generate_s = 0;
  /// The two that count.
  double factor_s = 0;
  double refine_s = 0;
  double check_s = 0;
  /// The mean over the ranks.
  FactorTimes within_factor;
  int steps = 0;
  double residual = 0;
  double factor_error = 0;

  [[nodiscard]] double timed_s() const { return factor_s + refine_s; }
  /// Empty when the answer is right.
  [[nodiscard]] std::string fault() const;
};

/// All that one rank needs for a problem. All ranks call each method but the constructor together.
class Solver {
 public:
  Solver(const Problem& problem, int rank, device::Device& device);

  Outcome solve(const mpi::ProcessGrid& grid);

  /// The stages of `solve`, in order.
  void generate(const mpi::ProcessGrid& grid) { matrix_norm_ = matrix_.generate(grid); }
  FactorTimes factor(const mpi::ProcessGrid& grid) { return factorisation_.run(grid); }
  [[nodiscard]] Refinement refine(const mpi::ProcessGrid& grid) const;
  [[nodiscard]] double check_factors(const mpi::ProcessGrid& grid) const;

  [[nodiscard]] const LocalPart& part() const { return part_; }

 private:
  LocalPart part_;
  TestMatrix matrix_;
  Factorisation factorisation_;
  Substitution substitution_;
  Vector right_side_;
  double matrix_norm_ = 0;
};

}  // namespace shakedown::bench::hpl
