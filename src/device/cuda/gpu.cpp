#include "device/cuda/gpu.hpp"

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/units.hpp"
#include "device/operands.hpp"

namespace shakedown::device::cuda {

std::string describe(cudaError_t status) {
  return fmt::format("{} ({})", cudaGetErrorName(status), cudaGetErrorString(status));
}

void Gpu::check(cudaError_t status, std::string_view call) const {
  if (status == cudaSuccess) return;
  // Otherwise the next library that looks would take the error for its own.
  cudaGetLastError();
  fail(call, describe(status));
}

void Gpu::check(cublasStatus_t status, std::string_view call) const {
  if (status != CUBLAS_STATUS_SUCCESS) fail(call, cublasLtGetStatusName(status));
}

void Gpu::check(cusolverStatus_t status, std::string_view call) const {
  if (status != CUSOLVER_STATUS_SUCCESS) fail(call, fmt::format("cuSOLVER status {}", static_cast<int>(status)));
}

void Gpu::fail(std::string_view call, std::string_view reason) const {
  throw RunError(fmt::format("{}: {} failed: {}", label_, call, reason));
}

Buffer Gpu::allocate(DataType type, std::int64_t count, Placement placement) const {
  const std::size_t bytes = bytes_to_allocate(type, count);
  if (bytes == 0) return {{nullptr, type, 0}, nullptr};
  activate();
  void* data = nullptr;
  if (placement == Placement::kPinnedHost) {
    check(cudaHostAlloc(&data, bytes, cudaHostAllocPortable), "cudaHostAlloc of " + format_bytes(bytes));
    return {{data, type, count}, cudaFreeHost};
  }
  check(cudaMalloc(&data, bytes), "cudaMalloc of " + format_bytes(bytes));
  return {{data, type, count}, cudaFree};
}

CudaEvent::CudaEvent(const Gpu& gpu) : gpu_(gpu) {
  gpu_.activate();
  cudaEvent_t event = nullptr;
  gpu_.check(cudaEventCreateWithFlags(&event, cudaEventDefault), "cudaEventCreateWithFlags");
  event_.reset(event);
}

double CudaEvent::seconds_since(Event& start) {
  cudaEvent_t first = dynamic_cast<CudaEvent&>(start).get();
  gpu_.activate();
  gpu_.check(cudaEventSynchronize(first), "cudaEventSynchronize");
  gpu_.check(cudaEventSynchronize(get()), "cudaEventSynchronize");
  float elapsed_ms = 0;
  gpu_.check(cudaEventElapsedTime(&elapsed_ms, first, get()), "cudaEventElapsedTime");
  return elapsed_ms / 1e3;
}

CudaStream::CudaStream(const Gpu& gpu, Priority priority)
    : gpu_(gpu), workspace_(gpu.allocate(DataType::kUint8, kWorkspaceBytes, Placement::kDevice)) {
  int least = 0;
  int greatest = 0;
  gpu_.check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "cudaDeviceGetStreamPriorityRange");
  cudaStream_t stream = nullptr;
  gpu_.check(
      cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority == Priority::kHigh ? greatest : least),
      "cudaStreamCreateWithPriority");
  stream_.reset(stream);
}

void CudaStream::record(Event& event) {
  gpu_.activate();
  gpu_.check(cudaEventRecord(dynamic_cast<CudaEvent&>(event).get(), get()), "cudaEventRecord");
}

void CudaStream::wait(Event& event) {
  gpu_.activate();
  gpu_.check(cudaStreamWaitEvent(get(), dynamic_cast<CudaEvent&>(event).get(), cudaEventWaitDefault),
             "cudaStreamWaitEvent");
}

void CudaStream::synchronize() {
  gpu_.activate();
  gpu_.check(cudaStreamSynchronize(get()), "cudaStreamSynchronize");
}

cublasHandle_t CudaStream::blas() {
  if (blas_) return blas_.get();
  cublasHandle_t handle = nullptr;
  gpu_.check(cublasCreate(&handle), "cublasCreate");
  decltype(blas_) owner(handle);
  gpu_.check(cublasSetStream(handle, get()), "cublasSetStream");
  gpu_.check(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "cublasSetMathMode");
  blas_ = std::move(owner);
  return handle;
}

cusolverDnHandle_t CudaStream::solver() {
  if (solver_) return solver_.get();
  cusolverDnHandle_t handle = nullptr;
  gpu_.check(cusolverDnCreate(&handle), "cusolverDnCreate");
  decltype(solver_) owner(handle);
  gpu_.check(cusolverDnSetStream(handle, get()), "cusolverDnSetStream");
  solver_ = std::move(owner);
  return handle;
}

void* CudaStream::workspace(std::size_t bytes) {
  if (bytes > workspace_.span().bytes()) {
    synchronize();
    workspace_ = gpu_.allocate(DataType::kUint8, static_cast<std::int64_t>(bytes), Placement::kDevice);
  }
  return workspace_.span().data;
}

CudaStream& activate(Stream& stream) {
  auto& cuda_stream = dynamic_cast<CudaStream&>(stream);
  cuda_stream.gpu().activate();
  return cuda_stream;
}

}  // namespace shakedown::device::cuda
