#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "tests/standins/cuda/machine.hpp"
#include "tests/standins/cuda/memory.hpp"

namespace shakedown::standin {

/// Tried until it returns the simulated seconds that it took. Until then it blocks its stream.
using Work = std::function<std::optional<double>()>;

}  // namespace shakedown::standin

/// What a cudaStream_t points to.
struct CUstream_st {
  int device = 0;
  bool destroyed = false;
  std::deque<shakedown::standin::Work> queue;
  /// When the work at the front was first tried.
  std::optional<double> started_s;
};

namespace shakedown::standin {

/// Runs queued work as late as CUDA allows: only while the host waits. With seed 0, the awaited stream runs alone for
/// as long as it can. With any other, streams take turns at random.
/// Each device has a clock that only its work moves, so times do not depend on the host's load.
class Scheduler {
 public:
  int current_device = 0;

  cudaStream_t create_stream();
  /// Refuses a stream that is not alive.
  CUstream_st& find(cudaStream_t stream);
  /// Also refuses one of another device than the current.
  CUstream_st& find_current(cudaStream_t stream);

  void enqueue(cudaStream_t stream, Work work);
  /// Queues work on the current device that reaches only `operands`.
  void enqueue_kernel(cudaStream_t stream, std::vector<Range> operands, double seconds, std::function<void()> kernel);

  /// Finishes one piece of work, or else naps.
  void step(cudaStream_t awaited);
  void run_until(const std::function<bool()>& done, cudaStream_t awaited = nullptr);
  void drain();

  [[nodiscard]] double clock_s(int device) { return clocks_s_[device]; }

 private:
  bool try_front(CUstream_st& stream);

  std::vector<std::unique_ptr<CUstream_st>> streams_;
  std::map<int, double> clocks_s_;
  /// By device, on the host's clock.
  std::map<int, double> busy_until_s_;
  std::mt19937_64 random_{machine().seed};
  std::optional<double> idle_since_s_;
};

Scheduler& scheduler();

}  // namespace shakedown::standin
