#include "bench/collectives/rules.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/statistics.hpp"

namespace shakedown::bench::collectives {
namespace {

constexpr std::size_t kMostSizes = 10'000;
constexpr std::uint64_t kChunkUnitBytes = 16;

bool is_chunked(Kind kind) { return std::ranges::find(kCollectives, kind, &Collective::kind)->is_chunked; }

}  // namespace

std::vector<std::uint64_t> sizes_of(const Sweep& sweep) {
  const bool multiplies = sweep.factor > 1;
  std::vector<std::uint64_t> sizes;
  for (std::uint64_t bytes = sweep.first_bytes; bytes <= sweep.last_bytes;
       bytes = multiplies ? bytes * sweep.factor : bytes + sweep.step_bytes) {
    if (sizes.size() == kMostSizes) {
      throw InputError(fmt::format("the sweep has more than {} sizes; use -f 2, or a larger -i", kMostSizes));
    }
    sizes.push_back(bytes);
    if (multiplies && bytes > sweep.last_bytes / sweep.factor) break;
  }
  return sizes;
}

std::uint64_t rounded_bytes(Kind kind, std::uint64_t asked_bytes, std::uint64_t element_bytes, int ranks) {
  const std::uint64_t unit_bytes =
      is_chunked(kind) ? kChunkUnitBytes * static_cast<std::uint64_t>(ranks) : element_bytes;
  return asked_bytes / unit_bytes * unit_bytes;
}

double bus_factor(Kind kind, int ranks) {
  if (kind == Kind::kAllReduce) return 2.0 * (ranks - 1) / ranks;
  return is_chunked(kind) ? (ranks - 1.0) / ranks : 1;
}

double combine(OverRanks rule, const std::vector<double>& time_of_rank_s) {
  const Spread times = spread_of(time_of_rank_s);
  switch (rule) {
    case OverRanks::kMean:
      return times.mean;
    case OverRanks::kMin:
      return times.min;
    case OverRanks::kMax:
      return times.max;
    case OverRanks::kRankZero:
      break;
  }
  return time_of_rank_s.front();
}

}  // namespace shakedown::bench::collectives
