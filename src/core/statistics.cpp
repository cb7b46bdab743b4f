#include "core/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace shakedown {

double median(std::vector<double> samples) {
  if (samples.empty()) throw std::invalid_argument("there is no median of no samples");
  std::sort(samples.begin(), samples.end());
  return std::midpoint(samples[(samples.size() - 1) / 2], samples[samples.size() / 2]);
}

Spread spread_of(const std::vector<double>& samples) {
  const double middle = median(samples);
  const auto count = static_cast<double>(samples.size());
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  const auto [min, max] = std::minmax_element(samples.begin(), samples.end());
  return {.samples = static_cast<std::int64_t>(samples.size()),
          .min = *min,
          .median = middle,
          .mean = mean,
          .max = *max,
          .stddev = count > 1 ? std::sqrt(squares / (count - 1)) : 0};
}

}  // namespace shakedown
