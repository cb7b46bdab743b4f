#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "bench/gemm/dispatch.hpp"
#include "bench/gemm/rates.hpp"

namespace shakedown::bench::gemm {

/// One problem, ready to be repeated on a device. A wrong answer throws WrongAnswer: the first is checked against
/// checksums, and the last of every batch must have the same bits.
class Product {
 public:
  /// Allocates and fills the operands.
  Product(Stopwatch& stopwatch, const Problem& problem);

  /// Plans, and checks the first answer. Without a `candidate` of the library's, it uses the fastest.
  /// False when there is no such candidate.
  bool start(std::optional<std::size_t> candidate = {});
  /// Repeats the product for `duration_s`, in `least_batches` or more.
  Rates repeat(double duration_s, std::int64_t least_batches);
  /// The published MAMF's batch, or as much of it as fits in `longest_s`.
  TimedWork burst(double longest_s);
  /// Checks every element of an exact product, while the device is still hot. Nothing can be timed afterwards.
  void finish();

  [[nodiscard]] const std::string& algorithm() const { return dispatch_.description; }

 private:
  TimedWork run(const Batch& batch);

  Stopwatch& stopwatch_;
  double flop_;
  bool is_grouped_;
  Operands operands_;
  Dispatch dispatch_;
  /// On the host's clock, with its flush, in the latest batch.
  double product_s_ = 0;
};

}  // namespace shakedown::bench::gemm
