#pragma once

#include <memory>
#include <string>

#include "device/device.hpp"

namespace shakedown::device {

/// A kind of device, with its libraries loaded. No GPU is touched before `device_count` or `open`.
class Backend : public Interface {
 public:
  /// "cpu" or "cuda".
  [[nodiscard]] virtual std::string name() const = 0;
  /// True when the libraries are stand-ins.
  [[nodiscard]] virtual bool simulated() const = 0;
  /// The devices that this process may use: 1 for the CPU. Throws RunError, with the reason, rather than return 0.
  virtual int device_count() = 0;
  /// Throws RunError. The device may outlive the back end.
  virtual std::unique_ptr<Device> open(int index) = 0;
};

/// OpenBLAS on `threads` threads, which is a setting of the whole process. Work is done by the time a call returns.
std::unique_ptr<Backend> load_cpu_backend(int threads);

/// Loads $SHAKEDOWN_CUDA_BACKEND, or else lib/shakedown/backend-cuda.so. Throws RunError naming what is missing.
std::unique_ptr<Backend> load_cuda_backend();

}  // namespace shakedown::device
