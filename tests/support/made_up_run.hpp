#pragma once

#include <string>

#include "judge/thresholds.hpp"
#include "run/run.hpp"

// Runs that never happened, for tests of the logic that reads them.
namespace shakedown::test {

inline constexpr double kHealthyRate = 700e12;

/// A closed round on H100 nodes, with the tests "gemm" (per GPU) and "all-reduce" (across nodes), and no attempts.
run::Run made_up_run(const std::string& hostlist = "n[1-4]", int gpus_per_node = 2);

/// Adds an attempt to the latest round that has not begun.
run::Attempt& add_attempt(run::Run& run, const std::string& test, const std::string& hostlist);

/// Adds an attempt that measured its nodes and found them healthy.
run::Attempt& add_measured(run::Run& run, const std::string& test, const std::string& hostlist);

/// A run in which both tests have measured every node.
run::Run healthy_run(const std::string& hostlist = "n[1-4]", int gpus_per_node = 2);

/// Adds a closed round. It is a retest when it names nodes.
run::Round& add_round(run::Run& run, const std::string& retested = "");

/// What a rank writes at its deadline.
Finding hung_rank(const std::string& node, bool waiting);

judge::Thresholds built_in_thresholds();

}  // namespace shakedown::test
