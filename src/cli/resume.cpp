#include <fmt/core.h>

#include "cli/conclude.hpp"
#include "cli/next_round.hpp"
#include "cli/subcommand.hpp"
#include "run/coverage.hpp"

namespace shakedown::cli {
namespace {

int resume(const Options& options) {
  const run::RunFolder folder(options.operands().front());
  const run::Run run = load_at_rest(folder);
  const run::Coverage coverage(run);
  std::size_t missing = 0;
  for (const run::Test& test : run.plan.tests)
    missing += test.impossible.empty() && !coverage.missing(test).empty() ? 1 : 0;
  const run::Round& last = run.rounds.back();
  // A round with nothing to run still looks again at the nodes that were out of service.
  if (missing == 0 && last.collection && last.collection->nodes_out.empty()) {
    fmt::print("Nothing is missing. `shakedown retest` measures nodes again.\n");
    return kExitGood;
  }
  fmt::print("Resuming {} of {}.\n", missing, count_of(run.plan.tests.size(), "test"));
  return start_round(folder, run.plan, round_after(run, "resume"));
}

}  // namespace

Subcommand resume_subcommand() {
  return {.name = "resume",
          .operands = {"DIR"},
          .summary = "Run only the tests and nodes that a run is missing.",
          .run = resume};
}

}  // namespace shakedown::cli
