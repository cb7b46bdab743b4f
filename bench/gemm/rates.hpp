#pragma once

#include <vector>

namespace shakedown::bench::gemm {

struct TimedWork {
  double flop = 0;
  double time_s = 0;
};

/// In FLOP/s.
class Rates {
 public:
  void add(const TimedWork& batch) {
    total_.flop += batch.flop;
    total_.time_s += batch.time_s;
    by_batch_.push_back(batch.flop / batch.time_s);
  }

  /// All the work over all its time. A median would hide a device that stalls or throttles now and then.
  [[nodiscard]] double overall() const { return total_.flop / total_.time_s; }
  [[nodiscard]] const std::vector<double>& by_batch() const { return by_batch_; }

 private:
  TimedWork total_;
  std::vector<double> by_batch_;
};

}  // namespace shakedown::bench::gemm
