#pragma once

#include "core/options.hpp"
#include "run/run_folder.hpp"

// Starting work on a run folder: what run, resume and retest share.
namespace shakedown::cli {

/// The run, with its latest round closed. Throws InputError while that round is still going.
run::Run load_at_rest(const run::RunFolder& folder);

/// The round after the run's latest.
run::Round round_after(const run::Run& run, std::string kind);

/// Runs the latest round on this host, and returns the verdict's exit status.
int run_here(const run::RunFolder& folder, bool as_json);

/// Begins the round, and hands it to Slurm or runs it here. Returns the exit status.
int start_round(const run::RunFolder& folder, const run::Plan& plan, const run::Round& round);

void print_how_to_follow(const run::RunFolder& folder);

}  // namespace shakedown::cli
