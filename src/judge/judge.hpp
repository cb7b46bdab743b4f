#pragma once

#include "judge/judgement.hpp"

namespace shakedown::judge {

/// A pure function of a run's records and the thresholds. The judgement points into `run`, which must outlive it.
Judgement judge(const run::Run& run, const Thresholds& thresholds);
Judgement judge(const run::Run&& run, const Thresholds& thresholds) = delete;

/// What the figures of another tool show, held against the same values and rules as a run's.
std::vector<Finding> judge_imported(const std::vector<Result>& results, const Thresholds& thresholds);

/// The planned nodes that a failure or an error names: those to retest.
NodeSet nodes_to_retest(const Judgement& judgement);

}  // namespace shakedown::judge
