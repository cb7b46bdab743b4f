#pragma once

#include <optional>
#include <vector>

#include "bench/hpl-mxp/problem.hpp"
#include "core/options.hpp"

namespace shakedown::bench::hpl {

/// What is absent is chosen from the ranks and the memory that are found.
struct Settings {
  std::optional<std::int64_t> n;
  std::optional<std::int64_t> block;
  std::optional<mpi::GridShape> grid;
  std::optional<std::int64_t> memory_percent;
  std::vector<Precision> precisions;
  MatrixKind matrix;
  std::uint64_t seed = 0;
  bool per_node = false;
  std::int64_t repeats = 1;
  double duration_s = 0;
};

std::vector<Option> declared_options();
/// Throws InputError.
Settings read_settings(const Options& options);

struct Resources {
  int ranks = 1;
  /// Of the rank that has least.
  double memory_bytes = 0;
  bool on_real_gpu = false;
};

/// The rest is left to the libraries, and on a CPU to the system.
inline constexpr double kUsableMemory = 0.92;

/// A problem for each precision. Throws InputError for a grid or a size that does not fit.
std::vector<Problem> choose_problems(const Settings& settings, const Resources& resources);

}  // namespace shakedown::bench::hpl
