#include <cuda_runtime.h>

#include <algorithm>

#include "device/cuda/kernels.hpp"

namespace shakedown::device::cuda {
namespace {

constexpr unsigned kThreadsPerBlock = 256;
/// Enough to fill any GPU many times over. Beyond it, each thread takes several indices.
constexpr std::int64_t kMaxBlocks = 1 << 16;

template <class Body>
__global__ void __launch_bounds__(kThreadsPerBlock) for_each_index(const Body body, const std::int64_t size) {
  const std::int64_t stride = std::int64_t{gridDim.x} * blockDim.x;
  for (std::int64_t index = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; index < size; index += stride) {
    body(index);
  }
}

template <class Body>
cudaError_t launch(Body body, cudaStream_t stream) {
  static_assert(std::is_trivially_copyable_v<Body>, "a functor is copied to the GPU byte by byte");
  std::int64_t size = body.size();
  if (size == 0) return cudaSuccess;
  const auto blocks = static_cast<unsigned>(std::min((size + kThreadsPerBlock - 1) / kThreadsPerBlock, kMaxBlocks));
  void* arguments[] = {&body, &size};
  return cudaLaunchKernel(for_each_index<Body>, dim3(blocks), dim3(kThreadsPerBlock), arguments, 0, stream);
}

__global__ void wait_at_gate(const volatile std::int32_t* opened, const std::int32_t ticket) {
  constexpr long long kPatienceCycles = 2'000'000'000;
  const long long start = clock64();
  while (*opened < ticket && clock64() - start < kPatienceCycles) {
  }
}

}  // namespace

cudaError_t launch_kernel(const Functor& functor, cudaStream_t stream) {
  return std::visit([stream](const auto& body) { return launch(body, stream); }, functor);
}

cudaError_t launch_gate(const std::int32_t* opened, std::int32_t ticket, cudaStream_t stream) {
  void* arguments[] = {&opened, &ticket};
  return cudaLaunchKernel(wait_at_gate, dim3(1), dim3(1), arguments, 0, stream);
}

std::unique_ptr<HostNuma> host_numa() { return linux_numa(); }

bool is_simulated() { return false; }

}  // namespace shakedown::device::cuda
