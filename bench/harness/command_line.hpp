#pragma once

#include <optional>
#include <string>

#include "bench/harness/benchmark.hpp"
#include "core/files.hpp"

namespace shakedown::bench {

/// What the command line asks for.
struct Request {
  /// The text of --help or --version. Nothing runs when there is one.
  std::string answer;
  bool check_libraries = false;
  bool json = false;
  /// "auto", "cpu" or "cuda".
  std::string backend;
  std::optional<int> threads;
  std::optional<double> deadline_s;
  std::optional<Path> records_dir;
  Measure measure;
};

/// Throws InputError.
Request parse_command_line(const Benchmark& benchmark, const Strings& arguments);

}  // namespace shakedown::bench
