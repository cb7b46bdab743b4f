#pragma once

#include <memory>
#include <vector>

#include "device/device.hpp"

namespace shakedown::bench::hpl {

/// Adds up stretches of a stream's work on the device's clock, without making the host wait meanwhile.
class Stopwatch {
 public:
  explicit Stopwatch(device::Device& device) : device_(device) {}

  template <class Work>
  void time(device::Stream& stream, const Work& queue_work) {
    stream.record(*marks_.emplace_back(device_.make_event()));
    queue_work();
    stream.record(*marks_.emplace_back(device_.make_event()));
  }

  /// Waits for the work, and starts again from nothing.
  double take_total_s() {
    double total_s = 0;
    for (std::size_t mark = 0; mark < marks_.size(); mark += 2)
      total_s += marks_[mark + 1]->seconds_since(*marks_[mark]);
    marks_.clear();
    return total_s;
  }

 private:
  device::Device& device_;
  std::vector<std::unique_ptr<device::Event>> marks_;
};

}  // namespace shakedown::bench::hpl
