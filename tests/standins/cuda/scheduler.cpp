#include "tests/standins/cuda/scheduler.hpp"

#include <algorithm>

#include "core/time.hpp"

namespace shakedown::standin {
namespace {

/// A launch waits when this much is queued, as on a real GPU.
constexpr std::size_t kQueueDepth = 1024;
constexpr double kShortestNapS = 100e-6;
constexpr double kLongestNapS = 5e-3;

}  // namespace

cudaStream_t Scheduler::create_stream() {
  return streams_.emplace_back(std::make_unique<CUstream_st>(CUstream_st{.device = current_device})).get();
}

CUstream_st& Scheduler::find(cudaStream_t stream) {
  const auto is_it = [stream](const auto& known) { return known.get() == stream && !known->destroyed; };
  require(std::any_of(streams_.begin(), streams_.end(), is_it),
          "the stream is not alive, or is the default stream, which is not simulated", Refusal::Kind::kBadHandle);
  return *stream;
}

CUstream_st& Scheduler::find_current(cudaStream_t stream) {
  require(find(stream).device == current_device, "the stream belongs to another GPU than the current one",
          Refusal::Kind::kBadHandle);
  return *stream;
}

void Scheduler::enqueue(cudaStream_t stream, Work work) {
  find(stream).queue.push_back(std::move(work));
  run_until([stream] { return stream->queue.size() <= kQueueDepth; }, stream);
}

void Scheduler::enqueue_kernel(cudaStream_t stream, std::vector<Range> operands, double seconds,
                               std::function<void()> kernel) {
  find_current(stream);
  for (const Range& operand : operands) require_reachable(operand, current_device);
  const double slowed_s = seconds * gpu_at(current_device).faults.slowdown;
  enqueue(stream, [operands = std::move(operands), kernel = std::move(kernel), slowed_s] {
    const Access access(operands);
    kernel();
    return slowed_s;
  });
}

bool Scheduler::try_front(CUstream_st& stream) {
  const double start_s = stream.started_s.value_or(monotonic_time_s());
  stream.started_s = start_s;
  const std::optional<double> took_s = stream.queue.front()();
  if (!took_s) return false;
  stream.queue.pop_front();
  stream.started_s.reset();
  clocks_s_[stream.device] += *took_s;
  // The host's clock must never show less than the device's.
  double& busy_until_s = busy_until_s_[stream.device];
  busy_until_s = std::max(busy_until_s, start_s) + *took_s;
  const double ahead_s = busy_until_s - monotonic_time_s();
  if (ahead_s > 0) sleep_for_s(ahead_s);
  return true;
}

void Scheduler::step(cudaStream_t awaited) {
  std::vector<cudaStream_t> busy;
  for (const auto& stream : streams_) {
    if (!stream->queue.empty()) busy.push_back(stream.get());
  }
  std::shuffle(busy.begin(), busy.end(), random_);
  if (machine().seed == 0)
    std::partition(busy.begin(), busy.end(), [awaited](auto* stream) { return stream == awaited; });
  if (std::any_of(busy.begin(), busy.end(), [this](auto* stream) { return try_front(*stream); })) {
    idle_since_s_.reset();
    return;
  }
  if (!idle_since_s_) idle_since_s_ = monotonic_time_s();
  sleep_for_s(std::clamp((monotonic_time_s() - *idle_since_s_) / 3, kShortestNapS, kLongestNapS));
}

void Scheduler::run_until(const std::function<bool()>& done, cudaStream_t awaited) {
  while (!done()) step(awaited);
  idle_since_s_.reset();
}

void Scheduler::drain() {
  run_until([this] {
    return std::all_of(streams_.begin(), streams_.end(), [](const auto& stream) { return stream->queue.empty(); });
  });
  std::erase_if(streams_, [](const auto& stream) { return stream->destroyed; });
}

Scheduler& scheduler() {
  static Scheduler instance;
  return instance;
}

}  // namespace shakedown::standin
