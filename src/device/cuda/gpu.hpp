#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusolverDn.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "device/device.hpp"

// For the sources of the CUDA module only: it brings CUDA's headers.
namespace shakedown::device::cuda {

template <auto kDestroy>
struct Destroy {
  template <class Pointer>
  void operator()(Pointer handle) const {
    kDestroy(handle);
  }
};

/// Owns a handle of a CUDA library. An error in destroying one has nowhere to go, and shows in the next call.
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

/// "cudaErrorNoDevice (no CUDA-capable device is detected)".
std::string describe(cudaError_t status);

/// Which GPU a call is for. Each `check` throws RunError naming the GPU and the call, unless the call succeeded.
class Gpu {
 public:
  Gpu(int index, std::string label) : index_(index), label_(std::move(label)) {}

  /// CUDA's device number.
  [[nodiscard]] int index() const { return index_; }
  /// Makes it the one that this thread's calls go to: a process may open several.
  void activate() const { check(cudaSetDevice(index_), "cudaSetDevice"); }

  void check(cudaError_t status, std::string_view call) const;
  void check(cublasStatus_t status, std::string_view call) const;
  void check(cusolverStatus_t status, std::string_view call) const;
  [[noreturn]] void fail(std::string_view call, std::string_view reason) const;

  [[nodiscard]] Buffer allocate(DataType type, std::int64_t count, Placement placement) const;

 private:
  int index_;
  std::string label_;
};

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(const Gpu& gpu);

  double seconds_since(Event& start) override;
  [[nodiscard]] cudaEvent_t get() const { return event_.get(); }

 private:
  const Gpu& gpu_;
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

/// A stream, with the library handles and the scratch memory that its work uses: streams cannot share those.
class CudaStream final : public Stream {
 public:
  /// What NVIDIA recommends for cuBLAS on Hopper and Blackwell.
  static constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20;

  CudaStream(const Gpu& gpu, Priority priority);

  void record(Event& event) override;
  void wait(Event& event) override;
  void synchronize() override;

  [[nodiscard]] const Gpu& gpu() const { return gpu_; }
  [[nodiscard]] cudaStream_t get() const { return stream_.get(); }
  /// Both are made on first use, which takes a while.
  cublasHandle_t blas();
  cusolverDnHandle_t solver();
  /// Asking for more than before, and than kWorkspaceBytes, waits for the device.
  void* workspace(std::size_t bytes);

 private:
  const Gpu& gpu_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Buffer workspace_;
  Owned<cublasHandle_t, cublasDestroy> blas_;
  Owned<cusolverDnHandle_t, cusolverDnDestroy> solver_;
};

/// The stream behind the interface, with its GPU made current.
CudaStream& activate(Stream& stream);

/// The GPU behind a device of this back end.
const Gpu& gpu_of(Device& device);

}  // namespace shakedown::device::cuda
