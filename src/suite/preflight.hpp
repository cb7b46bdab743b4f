#pragma once

#include <string>

#include "run/run_folder.hpp"

// Checks the shared folder, the libraries and the MPI launch before any array goes in, so that a mistake of ours or
// the user's costs seconds, and is never blamed on the cluster.
namespace shakedown::suite {

/// Checks `nodes`: those among `own_nodes` inside the present job, and the rest in one small job of their own. Throws,
/// saying what to do, when the run cannot work. Otherwise settles the plan's launcher, adds its notes, writes it, and
/// returns the nodes that passed.
NodeSet preflight(const run::RunFolder& folder, run::Plan& plan, const NodeSet& nodes, const NodeSet& own_nodes);

/// Runs on each node: prints what it finds as records, then becomes an MPI program. Returns only on failure.
int probe(const run::RunFolder& folder, const std::string& run_id);

}  // namespace shakedown::suite
