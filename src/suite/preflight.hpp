#pragma once

#include <string>

#include "run/run_folder.hpp"

// Checks the shared folder, the libraries and the MPI launch before any array goes in, so that a mistake of ours or
// the user's costs seconds, and is never blamed on the cluster.
namespace shakedown::suite {

/// Checks `own_nodes` inside the present job, and the other free nodes in one small job of their own. Throws, saying
/// what to do, when the run cannot work. Otherwise settles the plan's launcher, adds its notes, and writes it.
void preflight(const run::RunFolder& folder, run::Plan& plan, const NodeSet& own_nodes, const NodeSet& free_nodes);

/// Runs on each node: prints what it finds as records, then becomes an MPI program. Returns only on failure.
int probe(const run::RunFolder& folder, const std::string& run_id);

}  // namespace shakedown::suite
