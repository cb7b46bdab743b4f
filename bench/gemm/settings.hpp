#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/model.hpp"
#include "bench/gemm/problem.hpp"
#include "bench/gemm/stopwatch.hpp"
#include "core/options.hpp"

namespace shakedown::bench::gemm {

enum class Mode : std::uint8_t { kShape, kGrouped, kMamf };

/// What is empty here is left to the kind of device.
struct Settings {
  Mode mode = Mode::kShape;
  std::vector<Precision> precisions;
  std::vector<Shape> shapes;
  /// The text of --shape and --sweep.
  Strings shape_texts;
  Cache cache = Cache::kFlushed;
  std::optional<double> duration_s;
  std::optional<double> warmup_s;
  std::int64_t repeats = 0;

  std::vector<analysis::Model> models;
  Strings projections;
  Strings routings;
  std::vector<std::int64_t> tokens;
  std::optional<std::int64_t> most_experts;
};

std::vector<Option> declared_options();

/// Throws InputError.
Settings read_settings(const Options& options);

/// Fills in all that was left open, but the shapes of a search and the number of experts.
Settings with_defaults(Settings settings, bool on_real_gpu);

}  // namespace shakedown::bench::gemm
