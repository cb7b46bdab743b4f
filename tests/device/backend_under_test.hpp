#pragma once

#include <memory>

#include "core/process.hpp"
#include "device/backend.hpp"

namespace shakedown::test {

/// The conformance cases run once for each back end, which CTest names in $SHAKEDOWN_TEST_BACKEND.
inline std::unique_ptr<device::Backend> backend_under_test(int cpu_threads = 2) {
  return environment_value("SHAKEDOWN_TEST_BACKEND") == "cuda" ? device::load_cuda_backend()
                                                               : device::load_cpu_backend(cpu_threads);
}

}  // namespace shakedown::test
