#include "bench/gemm/product.hpp"

#include <algorithm>
#include <cmath>

#include "core/time.hpp"

namespace shakedown::bench::gemm {
namespace {

/// Long enough that the gap before a batch does not count, and short enough for the spread to show throttling.
constexpr double kLongestBatchS = 0.25;
constexpr double kBatchesWanted = 10;
/// The published MAMF times 100 products after 50.
constexpr std::int64_t kUntimedInABurst = 50;

}  // namespace

Product::Product(Stopwatch& stopwatch, const Problem& problem)
    : stopwatch_(stopwatch),
      flop_(problem.shape.flop()),
      is_grouped_(!problem.expert_rows.empty()),
      operands_(stopwatch.device(), stopwatch.stream(), problem) {}

bool Product::start(std::optional<std::size_t> candidate) {
  std::optional<Dispatch> dispatch =
      is_grouped_ ? plan_grouped(stopwatch_, operands_) : plan_single(stopwatch_, operands_.gemms().front(), candidate);
  if (!dispatch) return false;
  dispatch_ = std::move(*dispatch);
  run({});
  operands_.check_first_answer();
  return true;
}

Rates Product::repeat(double duration_s, std::int64_t least_batches) {
  const double batch_s =
      std::min(kLongestBatchS, duration_s / std::max(kBatchesWanted, static_cast<double>(least_batches)));
  const double end_s = monotonic_time_s() + duration_s;
  Rates rates;
  while (std::ssize(rates.by_batch()) < least_batches || monotonic_time_s() < end_s) {
    rates.add(
        run({.timed = std::clamp<std::int64_t>(std::llround(batch_s / product_s_), 1, stopwatch_.longest_batch())}));
    operands_.check_answer_is_unchanged();
  }
  return rates;
}

TimedWork Product::burst(double longest_s) {
  // The first product may have waited for its kernel to load, and so says little about the others.
  run({});
  const auto third = std::clamp<std::int64_t>(std::llround(longest_s / product_s_ / 3), 1, kUntimedInABurst);
  const TimedWork work = run({.untimed = third, .timed = 2 * third, .spoiling = Spoiling::kBeforeEach});
  operands_.check_answer_is_unchanged();
  return work;
}

void Product::finish() {
  operands_.fill_with_integers();
  run({});
  operands_.check_exact_answer();
}

TimedWork Product::run(const Batch& batch) {
  const double host_start_s = monotonic_time_s();
  const double device_s = stopwatch_.time(batch, operands_, dispatch_.multiply);
  product_s_ = std::max(1e-9, (monotonic_time_s() - host_start_s) / static_cast<double>(batch.untimed + batch.timed));
  return {static_cast<double>(batch.timed) * flop_, device_s};
}

}  // namespace shakedown::bench::gemm
