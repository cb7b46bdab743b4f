#pragma once

#include "core/process.hpp"
#include "run/run_folder.hpp"

// The command lines and the environment that start a benchmark.
namespace shakedown::suite {

/// The benchmark's program and options, without those that say where its records go.
Strings benchmark_command(const run::RunFolder& folder, const run::Plan& plan, const run::Test& test);

struct LaunchShape {
  std::size_t nodes = 1;
  int ranks_per_node = 1;
  int cpus_per_node = 1;
  /// Which nodes, when they are not all of the allocation.
  NodeSet only;
};

/// srun or mpirun, to go before a program, inside an allocation.
Strings launcher_command(const run::RunFolder& folder, const run::Plan& plan, const LaunchShape& shape);

/// `base` after the site's modules and variables. Throws InputError when a module does not load.
Environment site_environment(const run::Site& site, Environment base);

/// Replaces $NAME and ${NAME}; $$ is a dollar sign.
std::string expand_variables(std::string_view text, const Environment& environment);

/// The variables that steer MPI, NCCL and CUDA, and the site's own, with secrets hidden.
Environment variables_to_record(const run::Site& site, const Environment& environment);

/// Runs `argv` found on the PATH of its own environment, which modules may have changed.
Strings on_own_path(const Strings& argv);

/// Options that every job of the run takes.
Strings placement_options(const run::Plan& plan);

Strings operator+(Strings left, const Strings& right);

}  // namespace shakedown::suite
