#pragma once

#include <memory>
#include <span>

#include "device/cuda/gpu.hpp"
#include "device/operands.hpp"

// The coarse operations, on cuBLASLt, cuBLAS and cuSOLVER. The stream's GPU is current, and the types are supported.
namespace shakedown::device::cuda {

/// Block scales came with cuBLAS 12.8.
#define SHAKEDOWN_CUBLAS_HAS_BLOCK_SCALES (CUBLAS_VER_MAJOR * 100 + CUBLAS_VER_MINOR >= 1208)

/// From the GPU's compute capability, the library's version and the environment.
Support gemm_support(const GemmTypes& types, const DeviceInfo& info);

std::unique_ptr<GemmPlan> plan_gemm(cublasLtHandle_t library, const Gemm& gemm, Tuning tuning, CudaStream& stream);
void grouped_gemm(cublasLtHandle_t library, std::span<const Gemm> gemms, CudaStream& stream);
void multiply_vector(const Matrix& matrix, Span vector, Span product, CudaStream& stream);
void factor_lu(const Matrix& block, CudaStream& stream);
void solve_triangular(const TriangularSolve& solve, CudaStream& stream);

cudaDataType_t cuda_type(DataType type);
cublasComputeType_t compute_type(const GemmTypes& types);
cublasOperation_t operation_on(const Storage& storage);

/// The largest power of two that divides the address, up to the 256 that cuBLASLt asks for at most.
std::uint32_t alignment_bytes(const void* data);

}  // namespace shakedown::device::cuda
