#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench/harness/table.hpp"
#include "core/options.hpp"

namespace shakedown::bench {

class Session;

/// Runs on every rank, and hands its results to the session. It never prints or exits.
using Measure = std::function<void(Session&)>;

struct Benchmark {
  /// The program is shakedown-NAME.
  std::string name;
  /// For --help: what it measures, and arguments to try.
  std::string summary;
  Strings examples;
  /// Its own. The harness adds those that all benchmarks take.
  std::vector<Option> options;
  bool uses_device = true;
  /// On GPUs it needs NCCL.
  bool uses_communicator = false;
  /// It measures MPI's own latency, so MPI must start without locks.
  bool times_mpi = false;
  TableLayout table;
  /// Checks the options. It runs before any thread or library starts, so it may set variables of the environment, but
  /// touches nothing else. Throws InputError.
  std::function<Measure(const Options&)> configure;
};

/// Each benchmark's folder defines it, in benchmark.cpp.
Benchmark this_benchmark();

/// The whole life of one rank. Returns its exit status.
int run_benchmark(const Benchmark& benchmark, const Strings& arguments);

}  // namespace shakedown::bench
