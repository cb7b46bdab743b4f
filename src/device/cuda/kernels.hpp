#pragma once

#include <cuda_runtime_api.h>

#include "device/functors.hpp"

// kernels.cu defines these, and so do the stand-ins. All the module's other objects serve both builds.
namespace shakedown::device::cuda {

cudaError_t launch_kernel(const Functor& functor, cudaStream_t stream);

bool is_simulated();

}  // namespace shakedown::device::cuda
