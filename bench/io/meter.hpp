#pragma once

#include <chrono>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "bench/io/histogram.hpp"

namespace shakedown::bench::io {

inline std::uint64_t now_ns() {
  return static_cast<std::uint64_t>(
      std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count());
}

/// Counts the operations of a timed stretch, which starts when it is made.
class Meter {
 public:
  /// The rate is sampled in windows of this length.
  static double window_s(std::optional<double> runtime_s) { return std::max(0.1, runtime_s.value_or(0) / 20); }

  explicit Meter(std::optional<double> runtime_s)
      : window_ns_(to_ns(window_s(runtime_s))),
        start_ns_(now_ns()),
        end_ns_(runtime_s ? start_ns_ + to_ns(*runtime_s) : std::numeric_limits<std::uint64_t>::max()),
        window_end_ns_(start_ns_) {}

  void count(std::uint64_t issued_ns, std::uint64_t completed_ns) {
    latencies.add(completed_ns - issued_ns);
    for (; completed_ns >= window_end_ns_; window_end_ns_ += window_ns_) operations_by_window.push_back(0);
    ++operations_by_window.back();
  }

  [[nodiscard]] bool time_is_up(std::uint64_t time_ns) const { return time_ns >= end_ns_; }
  void stop() { elapsed_s = static_cast<double>(now_ns() - start_ns_) / 1e9; }

  LatencyHistogram latencies;
  std::vector<std::int64_t> operations_by_window;
  double elapsed_s = 0;

 private:
  static std::uint64_t to_ns(double seconds) { return static_cast<std::uint64_t>(seconds * 1e9); }

  std::uint64_t window_ns_;
  std::uint64_t start_ns_;
  std::uint64_t end_ns_;
  std::uint64_t window_end_ns_;
};

}  // namespace shakedown::bench::io
