#include "bench/hpl-mxp/results.hpp"

#include <algorithm>

#include "bench/harness/session.hpp"

namespace shakedown::bench::hpl {

Fields params_of(const Problem& problem, bool per_node) {
  return {{"n", problem.n},
          {"block", problem.block},
          {"grid", problem.grid_name()},
          {"ranks", std::int64_t{problem.grid.ranks()}},
          {"factors", std::string(problem.precision.name)},
          {"matrix", std::string(problem.matrix.name)},
          {"scope", std::string(per_node ? "node" : "cluster")}};
}

std::vector<Result> results_of(const Problem& problem, const std::vector<Outcome>& solves, Attempt attempt,
                               Result blank) {
  blank.context["seed"] = static_cast<std::int64_t>(problem.seed);
  if (!problem.precision.within_rules) {
    blank.context["outside_rules"] = "HPL-MxP allows no format of fewer than 16 bits";
  } else if (problem.matrix.is_dominant) {
    blank.context["outside_rules"] = "HPL-MxP allows a diagonally dominant matrix only for testing";
  }
  for (const Outcome& solve : solves) {
    if (!solve.fault().empty()) attempt = {Status::kFail, solve.fault()};
  }
  if (!attempt.is_valid()) {
    return {attempt.conclude(with_metric(blank, "rate", "FLOP/s")),
            attempt.conclude(with_metric(blank, "residual", ""))};
  }

  std::vector<Result> results;
  const auto add = [&](const char* metric, const char* unit, double Spread::*value, const auto& sample_of) {
    std::vector<double> samples(solves.size());
    std::ranges::transform(solves, samples.begin(), sample_of);
    const Spread spread = spread_of(samples);
    results.push_back(attempt.conclude(with_metric(blank, metric, unit), spread.*value, spread));
  };
  add("rate", "FLOP/s", &Spread::mean, [&](const Outcome& solve) { return problem.flops() / solve.timed_s(); });
  add("residual", "", &Spread::max, &Outcome::residual);
  add("factor_error", "", &Spread::max, &Outcome::factor_error);
  add("steps", "", &Spread::max, &Outcome::steps);
  add("time", "s", &Spread::mean, &Outcome::timed_s);
  // All the work over all the time, so that a stall counts in full.
  results.front().value = problem.flops() / *results.back().value;
  add("time_factor", "s", &Spread::mean, &Outcome::factor_s);
  add("time_update", "s", &Spread::mean, [](const Outcome& solve) { return solve.within_factor.update_s; });
  add("time_panel", "s", &Spread::mean, [](const Outcome& solve) { return solve.within_factor.panel_s; });
  add("time_broadcast", "s", &Spread::mean, [](const Outcome& solve) { return solve.within_factor.broadcast_s; });
  add("time_refine", "s", &Spread::mean, &Outcome::refine_s);
  add("time_generate", "s", &Spread::mean, &Outcome::generate_s);
  add("time_check", "s", &Spread::mean, &Outcome::check_s);
  return results;
}

}  // namespace shakedown::bench::hpl
