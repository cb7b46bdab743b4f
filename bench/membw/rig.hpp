#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "bench/harness/session.hpp"
#include "bench/membw/settings.hpp"
#include "device/device.hpp"

namespace shakedown::bench::membw {

/// Times work on one device, and makes and checks what it moves. Payloads are spans of int64.
class Rig {
 public:
  explicit Rig(device::Device& device);

  [[nodiscard]] device::Device& device() const { return device_; }
  [[nodiscard]] device::Stream& stream() const { return *stream_; }
  [[nodiscard]] device::Buffer allocate(const Trial& trial) const;

  /// The seconds that `loops` operations take on the device, without the time that the host takes to queue them.
  /// `alongside` may queue other work, and is given the event at which the timing starts.
  double time(std::int64_t loops, const std::function<void()>& operation,
              const std::function<void(device::Event&)>& alongside = {});
  /// The bytes a second of such copies, each counted once.
  double time_copies(std::int64_t loops, device::Span from, device::Span to);

  /// These wait for the device. `fill` checks what it wrote, so that a bad source is not blamed on a copy.
  void fill(device::Span payload, std::uint64_t seed);
  void clear(device::Span payload);
  /// Throws WrongAnswer, whose reason ends in `when`.
  void check(device::Span payload, std::uint64_t seed, std::string_view when);

 private:
  device::Device& device_;
  std::unique_ptr<device::Stream> stream_;
  std::unique_ptr<device::Event> start_;
  std::unique_ptr<device::Event> end_;
  device::Buffer counter_;
};

std::int64_t words_of(const Trial& trial);

/// Throws WrongAnswer unless `wrong_words` is 0.
void require_intact(std::int64_t wrong_words, device::Span payload, std::string_view when);

/// Sample 0 is a short one that warms up. It is checked like the others, and its rate is dropped.
std::int64_t loops_in_sample(const Trial& trial, std::int64_t sample);
/// The rates of all the samples, from a function that takes the number of loops.
std::vector<double> take_samples(const Trial& trial, const std::function<double(std::int64_t)>& sample);

Fields params_of(const Trial& trial);
/// `result` with the median of the rates that `take_samples` gave, if the attempt is valid.
Result concluded(const Attempt& attempt, Result result, std::vector<double> rates);

}  // namespace shakedown::bench::membw
