#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "bench/gemm/operands.hpp"

namespace shakedown::bench::gemm {

enum class Cache : std::uint8_t { kFlushed, kWarm };

/// When the answer is written over. The published MAMF does it before each product.
enum class Spoiling : std::uint8_t { kNever, kBeforeLast, kBeforeEach };

/// Products that are queued together.
struct Batch {
  std::int64_t untimed = 0;
  std::int64_t timed = 1;
  /// With a warm cache, the timed ones are one stretch, and count here as one product.
  Spoiling spoiling = Spoiling::kBeforeLast;
};

/// Times products on the device's clock. With a flushed cache each has its own events, which leave the flush out.
class Stopwatch {
 public:
  Stopwatch(device::Device& device, Cache cache);

  /// The memory that flushing takes.
  static std::uint64_t memory_bytes(const device::DeviceInfo& info, Cache cache);

  [[nodiscard]] device::Device& device() const { return device_; }
  [[nodiscard]] device::Stream& stream() const { return *stream_; }
  /// The most timed products that a batch may have.
  [[nodiscard]] std::int64_t longest_batch() const;
  /// What is done to the cache, for the record.
  [[nodiscard]] std::string description() const;

  /// The seconds that the timed ones took in all.
  double time(const Batch& batch, Operands& operands, const std::function<void()>& multiply);

 private:
  void flush(const Operands& operands);
  device::Event& event(std::int64_t index);

  device::Device& device_;
  Cache cache_;
  std::unique_ptr<device::Stream> stream_;
  device::Buffer filler_;
  std::vector<std::unique_ptr<device::Event>> events_;
};

}  // namespace shakedown::bench::gemm
