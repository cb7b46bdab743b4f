#pragma once

#include <optional>
#include <string>

#include "run/plan.hpp"
#include "slurm/cluster.hpp"
#include "slurm/nodes.hpp"

// Finds the nodes that the user means, and the limits around them, in a fixed number of Slurm calls.
namespace shakedown::suite {

/// Our own options. Each one that is given overrides what the submitting job asked of sbatch.
struct Selection {
  run::Placement placement;
  NodeSet nodes;
  NodeSet excluded;
};

struct Survey {
  run::Placement placement;
  slurm::Partition partition;
  slurm::Settings settings;
  /// Only those to be tested.
  slurm::Nodes nodes;
  bool nodes_were_named = false;
};

/// Throws InputError when the selection names unknown nodes, or leaves none.
Survey survey_cluster(const Selection& selection, const slurm::SubmittingJob& job);

}  // namespace shakedown::suite
