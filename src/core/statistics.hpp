#pragma once

#include <cstdint>
#include <vector>

namespace shakedown {

/// How repeated samples of one measurement fell, in the measurement's unit.
struct Spread {
  std::int64_t samples = 0;
  double min = 0;
  double median = 0;
  double mean = 0;
  double max = 0;
  double stddev = 0;
  bool operator==(const Spread&) const = default;
};

/// Both throw std::invalid_argument when there are no samples: unknown is never zero.
double median(std::vector<double> samples);
Spread spread_of(const std::vector<double>& samples);

}  // namespace shakedown
