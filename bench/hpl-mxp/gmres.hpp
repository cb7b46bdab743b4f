#pragma once

#include <functional>
#include <vector>

namespace shakedown::bench::hpl {

using Vector = std::vector<double>;

/// HPL-MxP's limits.
inline constexpr int kMaxSteps = 50;
inline constexpr double kResidualLimit = 16;

/// Every rank holds whole vectors, and gets the same answers.
struct LinearSystem {
  std::function<Vector(const Vector&)> multiply;
  /// A rough inverse. It need not be exactly linear.
  std::function<Vector(const Vector&)> precondition;
  /// The largest of the ranks' values, so that one that computes wrongly still stops when the others do.
  std::function<double(double)> agree;
  double matrix_norm = 0;
  Vector right_side;
};

struct Refinement {
  Vector x;
  /// Uses of the preconditioner, the first solve included.
  int steps = 0;
  /// ||Ax - b|| / ((||A|| ||x|| + ||b||) n eps), in the infinity norm. Infinite for a NaN.
  double residual = 0;
};

/// Infinite when there is a NaN.
double largest_magnitude(const Vector& vector);

/// Flexible GMRES from x = 0, until the true residual is under the limit, or not finite, or the steps are used up.
Refinement refine(const LinearSystem& system);

}  // namespace shakedown::bench::hpl
