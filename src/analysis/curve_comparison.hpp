#pragma once

#include <optional>
#include <vector>

#include "analysis/curve_reading.hpp"

// What curves say beside each other: world against world, and rack against rack.
namespace shakedown::analysis {

/// The groups of one size in a family of any ranks.
struct ScalingStep {
  int ranks = 0;
  /// The group with the median bandwidth at its largest size.
  const Curve* typical = nullptr;
  /// From the smaller worlds that also left their NVLink domain. Absent where nothing can be predicted.
  std::optional<double> predicted_bytes_per_s;
  int predicted_from_ranks = 0;
  Status status = Status::kPass;
};

/// By rising ranks.
std::vector<ScalingStep> scaling_of(const CurveFamily& family, const CurveLimits& limits);

/// Every finding about the curves, alone and together. Alike findings about several groups become one.
std::vector<Finding> read_curves(const std::vector<Curve>& curves, const CurveLimits& limits);

}  // namespace shakedown::analysis
