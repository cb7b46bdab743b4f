#include "bench/gemm/routing.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace shakedown::bench::gemm {

std::vector<std::int64_t> route(const analysis::ModelExperts& experts, std::int64_t held, std::int64_t tokens,
                                bool skewed) {
  const auto weight_of = [skewed](std::int64_t place) { return skewed ? 1 / static_cast<double>(place) : 1.0; };
  double weight_left = 0;
  for (std::int64_t place = held; place >= 1; --place) weight_left += weight_of(place);

  std::int64_t rows_left =
      std::max<std::int64_t>(1, (tokens * experts.chosen * held + experts.routed / 2) / experts.routed);
  std::vector<std::int64_t> rows;
  // Each takes its share of what is left, so that what rounding or the limit leaves over goes to the others.
  for (std::int64_t place = 1; place <= held; ++place) {
    const double share = static_cast<double>(rows_left) * weight_of(place) / weight_left;
    rows.push_back(std::min<std::int64_t>({place == held ? rows_left : std::llround(share), rows_left, tokens}));
    rows_left -= rows.back();
    weight_left -= weight_of(place);
  }
  std::ranges::sort(rows, std::greater());
  return rows;
}

}  // namespace shakedown::bench::gemm
