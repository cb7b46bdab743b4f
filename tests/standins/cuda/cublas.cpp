// The stand-ins for cuBLAS and cuSOLVER.

#include <cusolverDn.h>

#include <cmath>

#include "device/cpu/blas.hpp"
#include "device/functors/elements.hpp"
#include "tests/standins/cuda/links.hpp"
#include "tests/standins/cuda/products.hpp"

struct cublasContext {
  int device = 0;
  cudaStream_t stream = nullptr;
};

struct cusolverDnContext : cublasContext {};

namespace shakedown::standin {
namespace {

using device::Gemm;
using device::Matrix;

cusolverStatus_t solver_status_for(const Refusal& refusal) {
  if (refusal.kind == Refusal::Kind::kBadHandle) return CUSOLVER_STATUS_NOT_INITIALIZED;
  return refusal.kind == Refusal::Kind::kInvalidValue ? CUSOLVER_STATUS_INVALID_VALUE
                                                      : CUSOLVER_STATUS_EXECUTION_FAILED;
}

cublasContext& find(cublasContext* handle) {
  require(handle != nullptr && handle->device == scheduler().current_device,
          "the handle is null, or was made for another GPU than the current one", Refusal::Kind::kBadHandle);
  return *handle;
}

cublasStatus_t solve(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t fill, cublasOperation_t operation,
                     cublasDiagType_t diagonal, int m, int n, const void* alpha, const void* a, int leading_a, void* b,
                     int leading_b, cudaDataType_t type) {
  return guarded(blas_status_for, [&] {
    require(scale_at(alpha, 0, type == CUDA_R_64F ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F) == 1,
            "an alpha other than 1 is not simulated", Refusal::Kind::kUnsupported);
    const int order = side == CUBLAS_SIDE_LEFT ? m : n;
    const bool lower = (fill == CUBLAS_FILL_MODE_LOWER) == (operation == CUBLAS_OP_N);
    const device::TriangularSolve work{.a = operand(a, type, order, order, leading_a, operation),
                                       .b = operand(b, type, m, n, leading_b),
                                       .side = side == CUBLAS_SIDE_LEFT ? device::Side::kLeft : device::Side::kRight,
                                       .triangle = lower ? device::Triangle::kLower : device::Triangle::kUpper,
                                       .unit_diagonal = diagonal == CUBLAS_DIAG_UNIT};
    scheduler().enqueue_kernel(find(handle).stream, {range_of(work.a), range_of(work.b)},
                               seconds_for_flops(1.0 * order * m * n), [work] { device::cpu::solve_triangular(work); });
  });
}

cusolverStatus_t scratch_count(cusolverDnHandle_t handle, int m, int n, int leading, int* count) {
  return guarded(solver_status_for, [&] {
    find(handle);
    operand(nullptr, CUDA_R_32F, m, n, leading);
    *count = m * n;
  });
}

/// From 1, or 0 for none.
int first_zero_pivot(const Matrix& factors) {
  for (int index = 0; index < factors.rows; ++index) {
    if (device::load<double>(factors, index, index) == 0) return index + 1;
  }
  return 0;
}

cusolverStatus_t factor(cusolverDnHandle_t handle, int m, int n, void* a, int leading, void* scratch, const int* pivots,
                        int* outcome, cudaDataType_t type) {
  return guarded(solver_status_for, [&] {
    require(pivots == nullptr && m == n, "only a square LU without pivoting is simulated", Refusal::Kind::kUnsupported);
    const Matrix block = operand(a, type, m, n, leading);
    const device::Span scratch_span{scratch, block.type, std::int64_t{m} * n};
    scheduler().enqueue_kernel(find(handle).stream,
                               {range_of(block), range_of(scratch_span), {outcome, sizeof *outcome}},
                               seconds_for_flops(2 * std::pow(n, 3) / 3), [block, outcome] {
                                 device::cpu::factor_lu(block);
                                 *outcome = first_zero_pivot(block);
                               });
  });
}

}  // namespace
}  // namespace shakedown::standin

using namespace shakedown::standin;  // The entry points must be global

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext{.device = scheduler().current_device};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return guarded(blas_status_for, [&] { find(handle).stream = stream; });
}

cublasStatus_t cublasSgemv(cublasHandle_t handle, cublasOperation_t operation, int m, int n, const float* alpha,
                           const float* a, int leading, const float* x, int x_step, const float* beta, float* y,
                           int y_step) {
  return guarded(blas_status_for, [&] {
    require(*alpha == 1 && *beta == 0 && x_step == 1 && y_step == 1, "only a plain product of a vector is simulated",
            Refusal::Kind::kUnsupported);
    const Matrix stored = operand(a, CUDA_R_32F, m, n, leading);
    queue_vector_product(operation == CUBLAS_OP_N ? stored : stored.transposed(), x, y, find(handle).stream);
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return guarded(blas_status_for, [&] {
    find(handle);
    require((mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == 0, "this math mode is not simulated",
            Refusal::Kind::kUnsupported);
  });
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b, int m, int n, int k,
                            const void* alpha, const void* a, cudaDataType a_type, int leading_a, const void* b,
                            cudaDataType b_type, int leading_b, const void* beta, void* c, cudaDataType c_type,
                            int leading_c, cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  return guarded(blas_status_for, [&] {
    const Gemm gemm{.a = operand(a, a_type, m, k, leading_a, on_a),
                    .b = operand(b, b_type, k, n, leading_b, on_b),
                    .c = operand(c, c_type, m, n, leading_c),
                    .alpha = scale_at(alpha, 0, compute),
                    .beta = scale_at(beta, 0, compute),
                    .tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32};
    require(!is_narrow(gemm.a.type), "only cuBLASLt has FP8 and FP4", Refusal::Kind::kUnsupported);
    require_product(gemm, compute);
    hang_if_faulty(find(handle).stream);
    scheduler().enqueue_kernel(handle->stream, {range_of(gemm.a), range_of(gemm.b), range_of(gemm.c)},
                               seconds_for(gemm), [gemm, device = handle->device] { compute_product(gemm, device); });
  });
}

#if CUBLAS_VER_MAJOR * 100 + CUBLAS_VER_MINOR >= 1205

/// The manual's table for cublasGemmGroupedBatchedEx.
static bool is_offered_in_groups(cudaDataType_t type, cublasComputeType_t compute) {
  if (type == CUDA_R_16F || type == CUDA_R_16BF) return compute == CUBLAS_COMPUTE_32F;
  if (type == CUDA_R_64F) return compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC;
  return type == CUDA_R_32F && (compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC ||
                                compute == CUBLAS_COMPUTE_32F_FAST_TF32);
}

/// A bad pointer in a group cannot be seen by the call, and ends the process as it would end a real context.
static void compute_member(const Gemm& gemm, int device) noexcept {  // NOLINT(bugprone-exception-escape)
  const std::vector ranges{range_of(gemm.a), range_of(gemm.b), range_of(gemm.c)};
  for (const Range& range : ranges) {
    require_reachable(range, device);
    require(reinterpret_cast<std::uintptr_t>(range.data) % 16 == 0, "a grouped matrix is not aligned to 16 bytes");
  }
  const Access access(ranges);
  compute_product(gemm, device);
}

cublasStatus_t cublasGemmGroupedBatchedEx(cublasHandle_t handle, const cublasOperation_t* on_a,
                                          const cublasOperation_t* on_b, const int* m, const int* n, const int* k,
                                          const void* alphas, const void* const* a, cudaDataType_t a_type,
                                          const int* leading_a, const void* const* b, cudaDataType_t b_type,
                                          const int* leading_b, const void* betas, void* const* c,
                                          cudaDataType_t c_type, const int* leading_c, int group_count,
                                          const int* group_sizes, cublasComputeType_t compute) {
  return guarded(blas_status_for, [&] {
    require(a_type == b_type && a_type == c_type && is_offered_in_groups(a_type, compute),
            "the grouped GEMM lacks these data and compute types", Refusal::Kind::kUnsupported);
    require(group_count >= 0, "the number of groups is negative");
    std::vector<Gemm> gemms;
    // One launch, of kernels that are slower than cuBLASLt's.
    constexpr double kRelativeTime = 1.5;
    double seconds = seconds_for_flops(0);
    for (int group = 0; group < group_count; ++group) {
      const Gemm gemm{.a = operand(nullptr, a_type, m[group], k[group], leading_a[group], on_a[group]),
                      .b = operand(nullptr, b_type, k[group], n[group], leading_b[group], on_b[group]),
                      .c = operand(nullptr, c_type, m[group], n[group], leading_c[group]),
                      .alpha = scale_at(alphas, group, compute),
                      .beta = scale_at(betas, group, compute),
                      .tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32};
      require_product(gemm, compute);
      gemms.insert(gemms.end(), static_cast<std::size_t>(group_sizes[group]), gemm);
      seconds += group_sizes[group] * kRelativeTime * (seconds_for(gemm) - seconds_for_flops(0));
    }
    // The arrays of pointers are on the device, and are read only when the work runs.
    const std::size_t bytes = gemms.size() * sizeof(void*);
    hang_if_faulty(find(handle).stream);
    scheduler().enqueue_kernel(handle->stream, {{a, bytes}, {b, bytes}, {c, bytes}}, seconds,
                               [=, device = handle->device]() mutable {
                                 for (std::size_t index = 0; index < gemms.size(); ++index) {
                                   gemms[index].a.data = const_cast<void*>(a[index]);
                                   gemms[index].b.data = const_cast<void*>(b[index]);
                                   gemms[index].c.data = c[index];
                                 }
                                 for (const Gemm& gemm : gemms) compute_member(gemm, device);
                               });
  });
}

#endif

cublasStatus_t cublasStrsm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t fill,
                           cublasOperation_t operation, cublasDiagType_t diagonal, int m, int n, const float* alpha,
                           const float* a, int leading_a, float* b, int leading_b) {
  return solve(handle, side, fill, operation, diagonal, m, n, alpha, a, leading_a, b, leading_b, CUDA_R_32F);
}

cublasStatus_t cublasDtrsm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t fill,
                           cublasOperation_t operation, cublasDiagType_t diagonal, int m, int n, const double* alpha,
                           const double* a, int leading_a, double* b, int leading_b) {
  return solve(handle, side, fill, operation, diagonal, m, n, alpha, a, leading_a, b, leading_b, CUDA_R_64F);
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  *handle = new cusolverDnContext{{.device = scheduler().current_device}};
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
  delete handle;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  return guarded(solver_status_for, [&] { find(handle).stream = stream; });
}

cusolverStatus_t cusolverDnSgetrf_bufferSize(cusolverDnHandle_t handle, int m, int n, float* /*a*/, int leading,
                                             int* count) {
  return scratch_count(handle, m, n, leading, count);
}

cusolverStatus_t cusolverDnDgetrf_bufferSize(cusolverDnHandle_t handle, int m, int n, double* /*a*/, int leading,
                                             int* count) {
  return scratch_count(handle, m, n, leading, count);
}

cusolverStatus_t cusolverDnSgetrf(cusolverDnHandle_t handle, int m, int n, float* a, int leading, float* scratch,
                                  int* pivots, int* outcome) {
  return factor(handle, m, n, a, leading, scratch, pivots, outcome, CUDA_R_32F);
}

cusolverStatus_t cusolverDnDgetrf(cusolverDnHandle_t handle, int m, int n, double* a, int leading, double* scratch,
                                  int* pivots, int* outcome) {
  return factor(handle, m, n, a, leading, scratch, pivots, outcome, CUDA_R_64F);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
