#pragma once

#include <string>
#include <vector>

#include "device/operations.hpp"

// All that calls OpenBLAS.
namespace shakedown::device::cpu {

/// Returns how many threads OpenBLAS will use, which may be fewer.
int set_blas_threads(int threads);
std::string blas_version();
/// The family of kernels that OpenBLAS chose for this processor, such as "Zen".
std::string blas_kernel();

/// FP32 copies of narrower operands, kept between calls so that a repeated product allocates nothing.
struct WideCopies {
  std::vector<float> a;
  std::vector<float> b;
  std::vector<float> c;
};

/// The result must be column-major. 8-bit and 16-bit operands are widened, multiplied in FP32, and rounded back.
void multiply(const Gemm& gemm, WideCopies& copies);

void multiply_vector(const Matrix& matrix, Span vector, Span product);

void factor_lu(const Matrix& block);
void solve_triangular(const TriangularSolve& solve);

}  // namespace shakedown::device::cpu
