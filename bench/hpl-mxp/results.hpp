#pragma once

#include <vector>

#include "bench/harness/attempt.hpp"
#include "bench/hpl-mxp/solver.hpp"

namespace shakedown::bench::hpl {

Fields params_of(const Problem& problem, bool per_node);

/// A result for each metric, like `blank`. If any solve was wrong, or `attempt` is not valid, only the rate and the
/// residual, and without values.
std::vector<Result> results_of(const Problem& problem, const std::vector<Outcome>& solves, Attempt attempt,
                               Result blank);

}  // namespace shakedown::bench::hpl
