#include "suite/progress.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/units.hpp"

namespace shakedown::suite {

RunProgress progress_of(const run::Run& run, double now_unix_s) {
  if (run.rounds.empty()) return {};
  const run::Round& round = run.rounds.back();
  std::map<std::string, const run::Attempt*> latest;
  // A later round owes only what it has submitted.
  for (const run::Test& test : run.plan.tests) {
    const bool in_budget = std::ranges::find(round.over_budget, test.id) == round.over_budget.end();
    if (round.number == 1 && test.impossible.empty() && in_budget) latest[test.id] = nullptr;
  }
  const run::Attempt* last_started = nullptr;
  for (const run::Attempt& attempt : run.attempts) {
    if (attempt.round != round.number) continue;
    latest[attempt.test] = &attempt;
    if (attempt.start) last_started = &attempt;
  }

  RunProgress progress{.tests = latest.size()};
  double total_s = 0;
  for (const auto& [id, attempt] : latest) {
    const double expected_s = run.plan.expected_wall_s(run.plan.test(id));
    total_s += expected_s;
    if (attempt == nullptr || !attempt->start) {
      progress.seconds_left += expected_s;
    } else if (attempt == last_started && !attempt->end && !round.collection) {
      progress.seconds_left +=
          std::clamp(expected_s - (now_unix_s - attempt->start->time_unix_s), 1.0, std::max(expected_s, 1.0));
      progress.running_test = id;
      if (!attempt->records.progress.empty()) progress.phase = attempt->records.progress.back().phase;
    } else {
      ++progress.tests_done;
    }
  }
  progress.fraction = total_s > 0 ? std::clamp(1 - progress.seconds_left / total_s, 0.0, 1.0) : 0;
  return progress;
}

std::string progress_bar(const RunProgress& progress) {
  constexpr std::size_t kWidth = 20;
  const auto filled = static_cast<std::size_t>(progress.fraction * kWidth);
  return fmt::format(
      "[{}{}] {:3}%  {} of {}{}", std::string(filled, '#'), std::string(kWidth - filled, '.'),
      static_cast<int>(100 * progress.fraction), progress.tests_done, count_of(progress.tests, "test"),
      progress.seconds_left > 0 ? fmt::format(", about {} left", format_duration(progress.seconds_left)) : "");
}

}  // namespace shakedown::suite
