#include <fmt/core.h>

#include <algorithm>

#include "cli/conclude.hpp"
#include "cli/next_round.hpp"
#include "cli/subcommand.hpp"
#include "judge/judge.hpp"
#include "slurm/nodes.hpp"

namespace shakedown::cli {
namespace {

// The new node takes the old one's place in its group, so it must be of the same kind.
void add_replacement(const run::Run& run, const slurm::Nodes& partition, const std::string& pair, run::Round& round) {
  const Strings names = split(pair, '=');
  const auto refuse = [](const std::string& why) { Options::refuse("replace", why); };
  if (names.size() != 2) refuse(fmt::format("'{}' is not of the form OLD=NEW", pair));
  const auto group = std::ranges::find_if(
      run.plan.groups, [&](const run::Group& candidate) { return run.nodes_of(candidate).contains(names[0]); });
  const auto node = partition.find(names[1]);
  if (group == run.plan.groups.end()) refuse(names[0] + " is not in this run");
  if (node == partition.end())
    refuse(fmt::format("{} is not in the partition '{}'", names[1], run.plan.placement.partition));
  if (run.planned_nodes().contains(names[1]))
    refuse(names[1] + " is in this run already; a node that kept its name needs only --nodes");
  if (round.retested.contains(names[0]) || round.retested.contains(names[1]))
    refuse(fmt::format("'{}' names a node for the second time", pair));
  if (node->second.gpus != group->gpus_per_node || node->second.gpu_type != group->gpu_type) {
    refuse(fmt::format("{} does not have the same GPUs as {}", names[1], names[0]));
  }
  round.replaced[names[0]] = names[1];
  round.retested.insert(names.begin(), names.end());
}

int retest(const Options& options) {
  const run::RunFolder folder(options.operands().front());
  const NodeSet named = expand_hostlist(options.text("nodes"));
  run::Run run = load_at_rest(folder);
  if (const NodeSet unknown = named - run.planned_nodes(); !unknown.empty()) {
    Options::refuse("nodes", fmt::format("not in this run: {}. Its nodes are {}", compress_hostlist(unknown),
                                         compress_hostlist(run.planned_nodes())));
  }
  run::Round round = round_after(run, "retest");
  if (options.given("replace")) {
    if (run.plan.local) Options::refuse("replace", "a --local run has one host");
    const slurm::Nodes partition = slurm::partition_nodes(run.plan.placement.partition);
    for (const std::string& pair : options.texts("replace")) add_replacement(run, partition, pair, round);
  }
  round.retested = round.retested |
                   (options.given("nodes") ? named : judge::nodes_to_retest(judge::judge(run, thresholds_for(folder))));
  if (round.retested.empty()) {
    throw InputError(
        "no node has failed: name those to measure again with --nodes, or run what is missing with `shakedown resume`");
  }
  run.rounds.push_back(round);
  fmt::print("Retesting {}.\n", printable(compress_hostlist(round.retested & run.planned_nodes())));
  return start_round(folder, run.plan, round);
}

}  // namespace

Subcommand retest_subcommand() {
  return {
      .name = "retest",
      .operands = {"DIR"},
      .summary = "Measure failed or replaced nodes again, into one verdict that keeps the history.",
      .options = {{"nodes", 0, "LIST", "", "the nodes to measure again (default: those with a failure or an error)"},
                  {.name = "replace",
                   .value_name = "OLD=NEW",
                   .help = "a node that was replaced by one of another name",
                   .repeatable = true}},
      .run = retest};
}

}  // namespace shakedown::cli
