#pragma once

#include <memory>
#include <span>

#include "device/cuda/gpu.hpp"
#include "device/operands.hpp"

// The coarse operations, on cuBLASLt, cuBLAS and cuSOLVER. The stream's GPU is current, and the types are supported.
namespace shakedown::device::cuda {

std::unique_ptr<GemmPlan> plan_gemm(cublasLtHandle_t library, const Gemm& gemm, Tuning tuning, CudaStream& stream);
void grouped_gemm(std::span<const Gemm> gemms, CudaStream& stream);
void factor_lu(const Matrix& block, CudaStream& stream);
void solve_triangular(const TriangularSolve& solve, CudaStream& stream);

cudaDataType_t cuda_type(DataType type);
cublasComputeType_t compute_type(const GemmTypes& types);
cublasOperation_t operation_on(const Storage& storage);

/// The largest power of two that divides the address, up to the 256 that cuBLASLt asks for at most.
std::uint32_t alignment_bytes(const void* data);

}  // namespace shakedown::device::cuda
