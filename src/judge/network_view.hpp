#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/curve_reading.hpp"

// What the judge makes of the network's results, for the report to draw. It points into the Run that was judged.
namespace shakedown::judge {

/// The groups that ran one sweep of sizes.
struct SweepView {
  /// Those with the median and the lowest bandwidth at the largest size.
  analysis::Curve typical;
  analysis::Curve slowest;
  std::size_t groups = 0;
  /// The published figure, or else what the links allow.
  std::optional<double> reference_bytes_per_s;
  bool reference_is_published = false;
  /// Those of `typical`.
  std::vector<analysis::Dip> dips;
};

struct ScalingView {
  struct Step {
    int ranks = 0;
    /// The median group's bus bandwidth at its largest size.
    const Result* result = nullptr;
    std::optional<double> predicted_bytes_per_s;
    Status status = Status::kPass;
  };

  std::string test;
  std::vector<Step> steps;
};

/// The bandwidth between pairs of nodes, for one kind of transfer.
struct PairView {
  struct Pair {
    const Result* result = nullptr;
    /// Of what is usual on its rail.
    std::optional<double> ratio;
    /// That of the finding which its slowness is part of.
    Status status = Status::kPass;
  };

  std::string test;
  std::vector<Pair> pairs;
  /// The benchmark judged every pair, but listed only the slowest.
  bool is_partial = false;
};

struct NetworkView {
  std::vector<SweepView> sweeps;
  std::vector<ScalingView> scalings;
  std::vector<PairView> pair_maps;
};

}  // namespace shakedown::judge
