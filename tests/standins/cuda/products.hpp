#pragma once

#include <cublas_v2.h>

#include "device/operations.hpp"
#include "tests/standins/cuda/scheduler.hpp"

// What the stand-ins for cuBLAS and cuBLASLt share. OpenBLAS does the arithmetic.
namespace shakedown::standin {

cublasStatus_t blas_status_for(const Refusal& refusal);

/// A column-major array of `rows` x `columns` after `operation`. Refuses a leading dimension that is too small.
device::Matrix operand(const void* data, cudaDataType_t type, std::int64_t rows, std::int64_t columns,
                       std::int64_t leading, cublasOperation_t operation = CUBLAS_OP_N);

/// Refuses operands that do not fit together, and types that cuBLAS does not combine on this GPU. Only cuBLASLt has
/// FP8 and FP4, and it checks their own rules.
void require_product(const device::Gemm& gemm, cublasComputeType_t compute);

/// Element `index` of an array of alphas or betas on the host.
double scale_at(const void* scales, int index, cublasComputeType_t compute);

double seconds_for_flops(double flops);
double seconds_for(const device::Gemm& gemm);

/// How much longer than usual the current GPU's next product takes.
double next_stall();

/// Computes it now, on memory that is open, with the faults of `device`.
void compute_product(const device::Gemm& gemm, int device);

/// Blocks the stream for ever if the current GPU has that fault.
void hang_if_faulty(cudaStream_t stream);

}  // namespace shakedown::standin
