#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "bench/gemm/rates.hpp"
#include "bench/gemm/shapes.hpp"

// The search for a device's fastest shape. It touches no device itself.
namespace shakedown::bench::gemm {

struct SearchSpace {
  /// Tried first, in this order.
  std::vector<Shape> seeds;
  /// M, N and K of any other shape are multiples of this. With 0 only the seeds are tried.
  std::int64_t step = 0;
  std::int64_t shortest_side = 0;
  std::int64_t longest_side = 0;
  /// The answer is computed in tiles of this many elements, `units` at a time: a wave.
  std::int64_t tile_elements = 1;
  std::int64_t units = 1;
  /// K is chosen so that a product takes about these times.
  std::vector<double> product_times_s;
};

SearchSpace gpu_search_space(int multiprocessors);
/// For CPUs and stand-in GPUs.
SearchSpace small_search_space(int units);

/// Shapes whose last wave is full or nearly so, for a device of about that rate in FLOP/s.
std::vector<Shape> full_wave_shapes(const SearchSpace& space, double rate);

struct Trial {
  Shape shape;
  /// Which of the library's algorithms.
  std::size_t candidate = 0;
};

struct Probe {
  /// Nothing when the shape does not fit, or the library has no such candidate.
  std::function<std::optional<TimedWork>(const Trial&)> burst;
  std::function<double()> now_s;
};

struct Mamf {
  Trial winner;
  /// Of bursts that came after the winner was chosen: the best of many noisy rates would be too high.
  Rates rates;
  std::int64_t shapes_tried = 0;
};

/// Takes about `duration_s`, and at least `least_bursts` of the winner. Throws RunError when no shape can be measured.
Mamf find_mamf(const SearchSpace& space, const Probe& probe, double duration_s, std::int64_t least_bursts);

}  // namespace shakedown::bench::gemm
