#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "bench/gemm/problem.hpp"
#include "device/device.hpp"

namespace shakedown::bench::gemm {

struct Rates {
  /// All the work over all its time, in FLOP/s. A median would hide a device that stalls or throttles now and then.
  double overall = 0;
  std::vector<double> by_batch;
};

/// One problem, ready to be repeated on a device. A wrong answer throws WrongAnswer.
class Product {
 public:
  /// Allocates, plans, and checks the first answer against checksums.
  Product(device::Device& device, const Problem& problem);

  /// Repeats the product for `duration_s`, in `least_batches` or more.
  /// The last answer of each batch must have the same bits as the first answer.
  Rates repeat(double duration_s, std::int64_t least_batches);

  [[nodiscard]] std::string algorithm() const { return plan_->description(); }

 private:
  void check_checksums();
  void spoil_answer();
  /// Seconds on the device's clock.
  double time_batch(std::int64_t products);
  void check_answer_is_unchanged();

  device::Device& device_;
  Problem problem_;
  std::unique_ptr<device::Stream> stream_;
  std::unique_ptr<device::Event> start_;
  std::unique_ptr<device::Event> end_;
  device::Buffer a_;
  device::Buffer b_;
  device::Buffer c_;
  device::Buffer first_answer_;
  device::Buffer differences_;
  device::Gemm gemm_;
  std::unique_ptr<device::GemmPlan> plan_;
  /// On the host's clock, in the latest batch.
  double product_s_ = 0;
};

}  // namespace shakedown::bench::gemm
