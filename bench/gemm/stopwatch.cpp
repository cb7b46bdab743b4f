#include "bench/gemm/stopwatch.hpp"

#include <algorithm>
#include <limits>

#include "bench/gemm/evict.hpp"
#include "core/units.hpp"

namespace shakedown::bench::gemm {
namespace {

/// What the published MAMF writes. Its size also sets how long the tensor cores rest, and so the GPU's clock.
constexpr std::uint64_t kLeastFillerBytes = std::uint64_t{256} << 20;
constexpr std::int64_t kLongestFlushedBatch = 256;

}  // namespace

Stopwatch::Stopwatch(device::Device& device, Cache cache)
    : device_(device),
      cache_(cache),
      stream_(device.make_stream()),
      filler_(device.allocate(device::DataType::kFp64,
                              static_cast<std::int64_t>(memory_bytes(device.info(), cache) / 8))) {}

std::uint64_t Stopwatch::memory_bytes(const device::DeviceInfo& info, Cache cache) {
  if (cache == Cache::kWarm || info.backend == "cpu") return 0;
  return std::max(2 * info.cache_bytes, info.simulated ? 0 : kLeastFillerBytes);
}

std::int64_t Stopwatch::longest_batch() const {
  return cache_ == Cache::kFlushed ? kLongestFlushedBatch : std::numeric_limits<std::int64_t>::max();
}

std::string Stopwatch::description() const {
  if (cache_ == Cache::kWarm) return "warm";
  if (device_.info().backend == "cpu") return "flushed by evicting the operands";
  return "flushed by writing " + format_bytes(filler_.span().bytes());
}

void Stopwatch::flush(const Operands& operands) {
  if (device_.info().backend == "cpu") {
    for (const device::Span span : operands.memory()) evict_from_cpu(span.data, span.bytes());
  } else {
    device_.launch(device::FillConstant{.target = filler_.span(), .value = 0}, *stream_);
  }
}

device::Event& Stopwatch::event(std::int64_t index) {
  while (std::ssize(events_) <= index) events_.push_back(device_.make_event());
  return *events_[static_cast<std::size_t>(index)];
}

double Stopwatch::time(const Batch& batch, Operands& operands, const std::function<void()>& multiply) {
  const std::int64_t stretches = cache_ == Cache::kFlushed ? batch.timed : 1;
  // Made before anything is queued, so that the device never waits for one.
  event(2 * stretches - 1);
  for (std::int64_t stretch = -batch.untimed; stretch < stretches; ++stretch) {
    if (batch.spoiling == Spoiling::kBeforeLast && stretch == stretches - 1) operands.spoil_answer();
    if (cache_ == Cache::kFlushed) flush(operands);
    if (batch.spoiling == Spoiling::kBeforeEach) operands.spoil_answer();
    if (stretch < 0) {
      multiply();
      continue;
    }
    stream_->record(event(2 * stretch));
    for (std::int64_t product = 0; product < batch.timed / stretches; ++product) multiply();
    stream_->record(event(2 * stretch + 1));
  }
  double total_s = 0;
  for (std::int64_t stretch = 0; stretch < stretches; ++stretch) {
    total_s += event(2 * stretch + 1).seconds_since(event(2 * stretch));
  }
  return total_s;
}

}  // namespace shakedown::bench::gemm
