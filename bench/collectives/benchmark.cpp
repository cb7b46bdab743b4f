#include "bench/harness/benchmark.hpp"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <memory>

#include "bench/collectives/nccl_table.hpp"
#include "bench/collectives/stage_run.hpp"

namespace shakedown::bench {
namespace collectives {
namespace {

TableLayout table_layout() {
  return {.params = {"bytes", "placement", "ranks"}, .metrics = {"time", "algbw", "busbw"}};
}

int most_ranks(const Stage& stage) {
  std::size_t most = 0;
  for (const GroupShape& group : stage) most = std::max(most, group.ranks.size());
  return static_cast<int>(most);
}

void require_root(const Settings& settings, const std::vector<Stage>& stages) {
  if (!settings.root || std::ranges::none_of(settings.collectives, &Collective::has_root)) return;
  for (const Stage& stage : stages) {
    for (const GroupShape& group : stage) {
      if (*settings.root >= std::ssize(group.ranks)) {
        throw Refusal(
            fmt::format("--root: a group of {} has no rank {}", count_of(group.ranks.size(), "rank"), *settings.root));
      }
    }
  }
}

/// Each sweep has a table of its own.
void sweep_and_show(RunState& state, const Stage& stage, StageRun& run, const Case& what) {
  Session& session = state.session;
  if (!state.settings.nccl_table) {
    session.render_with(table_renderer(table_layout()));
    run.sweep(what);
    session.say("\n");
    return;
  }
  const auto table = std::make_shared<NcclTable>(what);
  session.render_with([table](const Records& records) { return table->row(records); });
  if (session.world().rank() == 0) {
    session.say(table->heading(state.settings, stage, state.surroundings.places, session.seat().backend,
                               session.seat().simulated));
  }
  run.sweep(what);
  session.say(table->footer());
}

/// MPI allocates scratch buffers in each reduction. If the C library gave them back to the kernel each time, a large
/// message would be timed by its page faults.
void keep_freed_memory() {
  constexpr int kLargestThresholdBytes = 32 << 20;
  ::mallopt(M_MMAP_THRESHOLD, kLargestThresholdBytes);
  ::mallopt(M_TRIM_THRESHOLD, 8 * kLargestThresholdBytes);
}

void measure(Session& session, const Settings& settings, NcclLogTap& log) {
  const std::string first_name(settings.collectives.front().name);
  session.begin_phase("the survey of NVLink and the NICs");
  const Surroundings surroundings = survey_surroundings(session);
  const std::vector<Stage> stages = stages_for(settings.scope, settings.nvlink, surroundings.places);
  require_root(settings, stages);
  HangWatch watch(session, surroundings.places, log, settings.timeout_s);
  RunState state{session, settings, surroundings, watch, log};
  for (const Stage& stage : stages) {
    watch.begin({first_name});
    session.begin_phase("the set-up of " + first_name);
    const std::vector<Case> cases = settings.cases(most_ranks(stage));
    StageRun run(state, stage);
    const Records failures = run.set_up(cases);
    watch.with_world([&] { session.report(failures); });
    for (std::int64_t cycle = 0; settings.cycles == 0 || cycle < settings.cycles; ++cycle) {
      for (const Case& what : cases) sweep_and_show(state, stage, run, what);
    }
  }
}

}  // namespace
}  // namespace collectives

Benchmark this_benchmark() {
  return {
      .name = "collectives",
      .summary =
          "Measures collectives over NCCL or MPI, with the flags and the bus bandwidth of nccl-tests, and\n"
          "verifies every payload. Start one rank for each GPU.",
      .examples = {"--collective all_reduce -b 8 -e 16G -f 2 --format nccl-tests",
                   "--collective all --scope node -b 1G -e 1G",
                   "--collective alltoall --nvlink off -b 8 -e 1G -f 2 -T 60", "--scope doubling -b 4G -e 16G -f 2"},
      .options = collectives::declared_options(),
      .uses_communicator = true,
      .times_mpi = true,
      .table = collectives::table_layout(),
      .configure = [](const Options& options) -> Measure {
        const collectives::Settings settings = collectives::read_settings(options);
        collectives::keep_freed_memory();
        collectives::limit_nvlink(nvlink_for(settings.scope, settings.nvlink));
        return [settings, log = std::make_shared<collectives::NcclLogTap>()](Session& session) {
          collectives::measure(session, settings, *log);
        };
      }};
}

}  // namespace shakedown::bench
