#include "tests/support/made_up_run.hpp"

#include <fmt/core.h>

#include "tests/support/support.hpp"

namespace shakedown::test {
namespace {

Result gemm_result(const std::string& node, int gpu) {
  return {.benchmark = "gemm",
          .metric = "rate",
          .value = kHealthyRate,
          .unit = "FLOP/s",
          .status = Status::kPass,
          .params = {{"dtype", "bf16"}, {"m", 8192}, {"n", 8192}, {"k", 8192}},
          .nodes = {node},
          .backend = "cuda",
          .component = fmt::format("gpu 0000:0{}:00", gpu),
          .context = {{"device", "NVIDIA H100 80GB HBM3"}, {"boot_id", node}}};
}

Result all_reduce_result(const NodeSet& nodes, std::int64_t bytes) {
  return {
      .benchmark = "collectives",
      .metric = "busbw",
      .value = 300e9 * static_cast<double>(bytes) / static_cast<double>(bytes + (1 << 24)),
      .unit = "B/s",
      .status = Status::kPass,
      .params = {{"bytes", bytes}, {"placement", "out_of_place"}, {"ranks", static_cast<std::int64_t>(nodes.size())}},
      .nodes = {nodes.begin(), nodes.end()},
      .backend = "cuda"};
}

}  // namespace

run::Run made_up_run(const std::string& hostlist, int gpus_per_node) {
  run::Run run{
      .plan = {
          .run_id = "test",
          .profile = "made-up",
          .groups = {
              {.name = "gpu", .nodes = expand_hostlist(hostlist), .gpus_per_node = gpus_per_node, .backend = "cuda"}}}};
  run.plan.tests = {{.id = "gemm",
                     .group = "gpu",
                     .phase = "compute",
                     .ranks_per_node = gpus_per_node,
                     .duration_s = 80,
                     .timeout_s = 300},
                    {.id = "all-reduce",
                     .group = "gpu",
                     .phase = "network",
                     .spans_nodes = true,
                     .ranks_per_node = gpus_per_node,
                     .duration_s = 80,
                     .timeout_s = 300}};
  add_round(run);
  return run;
}

run::Attempt& add_attempt(run::Run& run, const std::string& test, const std::string& hostlist) {
  const int number = static_cast<int>(run.submissions.size()) + 1;
  run.submissions.push_back({.number = number,
                             .round = run.rounds.back().number,
                             .tests = {test},
                             .nodes = expand_hostlist(hostlist),
                             .job_id = std::to_string(number)});
  run.attempts.push_back({.test = test,
                          .round = run.rounds.back().number,
                          .nodes = expand_hostlist(hostlist),
                          .job_id = fmt::format("{}_0", number)});
  return run.attempts.back();
}

run::Attempt& add_measured(run::Run& run, const std::string& test, const std::string& hostlist) {
  run::Attempt& attempt = add_attempt(run, test, hostlist);
  attempt.start = run::TaskStart{};
  attempt.end = run::TaskEnd{};
  attempt.records.progress = {{.phase = "done", .finished = true}};
  if (run.plan.test(test).spans_nodes) {
    for (const int power : {10, 20, 30})
      attempt.records.results.push_back(all_reduce_result(attempt.nodes, std::int64_t{1} << power));
    return attempt;
  }
  for (const std::string& node : attempt.nodes) {
    for (int gpu = 0; gpu < run.plan.groups.front().gpus_per_node; ++gpu)
      attempt.records.results.push_back(gemm_result(node, gpu));
  }
  return attempt;
}

run::Run healthy_run(const std::string& hostlist, int gpus_per_node) {
  run::Run run = made_up_run(hostlist, gpus_per_node);
  add_measured(run, "gemm", hostlist);
  add_measured(run, "all-reduce", hostlist);
  return run;
}

run::Round& add_round(run::Run& run, const std::string& retested) {
  run.rounds.push_back({.number = static_cast<int>(run.rounds.size()) + 1,
                        .retested = expand_hostlist(retested),
                        .collection = run::Collection{}});
  return run.rounds.back();
}

Finding hung_rank(const std::string& node, bool waiting) {
  return {.check = "benchmark-hung", .node = node, .evidence = {{"phase", "32 KiB"}, {"waiting", waiting}}};
}

judge::Thresholds built_in_thresholds() { return judge::load_thresholds(source_dir() / "etc", {}); }

}  // namespace shakedown::test
