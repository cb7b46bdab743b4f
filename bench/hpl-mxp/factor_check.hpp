#pragma once

#include "bench/hpl-mxp/test_matrix.hpp"

namespace shakedown::bench::hpl {

/// The largest element of L U v - A v, as a multiple of what rounding could explain there. Right factors stay below 1,
/// and a NaN gives infinity. All ranks call it together.
double factor_error(const Problem& problem, const TestMatrix& matrix, const mpi::ProcessGrid& grid);

}  // namespace shakedown::bench::hpl
