#include "device/cpu/blas.hpp"

#include <cblas.h>

#include <array>

#include "core/text.hpp"
#include "device/functors/elements.hpp"
#include "device/operands.hpp"

namespace shakedown::device::cpu {
namespace {

/// Blocks up to this size fit the first-level cache, where plain loops beat calls into BLAS.
constexpr std::int64_t kSmallestLuSplit = 32;

CBLAS_TRANSPOSE operation_on(const Storage& storage) { return storage.transposed ? CblasTrans : CblasNoTrans; }

template <class Real, class Routine>
void call_gemm(Routine routine, const Gemm& gemm) {
  const Storage a = storage_of(gemm.a);
  const Storage b = storage_of(gemm.b);
  const Storage c = storage_of(gemm.c);
  routine(CblasColMajor, operation_on(a), operation_on(b), c.rows, c.columns, static_cast<int>(gemm.a.columns),
          static_cast<Real>(gemm.alpha), static_cast<const Real*>(gemm.a.data), a.leading,
          static_cast<const Real*>(gemm.b.data), b.leading, static_cast<Real>(gemm.beta),
          static_cast<Real*>(gemm.c.data), c.leading);
}

void multiply_natively(const Gemm& gemm) {
  if (gemm.a.type == DataType::kFp64) {
    call_gemm<double>(cblas_dgemm, gemm);
  } else if (gemm.c.columns == 1 && gemm.beta != 0) {
    // GEMM would first pack the matrix, which doubles the time of adding its product with one column.
    const Storage a = storage_of(gemm.a);
    cblas_sgemv(CblasColMajor, operation_on(a), a.rows, a.columns, static_cast<float>(gemm.alpha),
                static_cast<const float*>(gemm.a.data), a.leading, static_cast<const float*>(gemm.b.data),
                gemm.b.rows == 1 ? 1 : static_cast<int>(gemm.b.row_stride), static_cast<float>(gemm.beta),
                static_cast<float*>(gemm.c.data), 1);
  } else {
    call_gemm<float>(cblas_sgemm, gemm);
  }
}

/// Calls `action` on each narrow element and its place in a packed copy. The inner loop vectorises.
template <class Bits = std::uint16_t, class Action>
void for_each_pair(const Matrix& narrow, const Matrix& wide, Action action) {
  const Storage storage = storage_of(narrow);
  for (std::int64_t column = 0; column < storage.columns; ++column) {
    Bits* elements = static_cast<Bits*>(narrow.data) + column * storage.leading;
    float* floats = static_cast<float*>(wide.data) + column * storage.rows;
    for (int row = 0; row < storage.rows; ++row) action(elements[row], floats[row]);
  }
}

Matrix packed_like(const Matrix& narrow, std::vector<float>& memory) {
  memory.resize(static_cast<std::size_t>(narrow.rows * narrow.columns));
  const Order order = storage_of(narrow).transposed ? Order::kRowMajor : Order::kColumnMajor;
  return host_span(memory).matrix(narrow.rows, narrow.columns, order);
}

std::array<float, 256> fp8_values() {
  std::array<float, 256> values{};
  for (std::size_t byte = 0; byte < values.size(); ++byte) values[byte] = fp8_to_float(static_cast<std::uint8_t>(byte));
  return values;
}

Matrix widened(const Matrix& narrow, std::vector<float>& memory) {
  const Matrix wide = packed_like(narrow, memory);
  if (narrow.type == DataType::kFp8) {
    static const auto kValues = fp8_values();
    for_each_pair<std::uint8_t>(narrow, wide, [](std::uint8_t byte, float& value) { value = kValues[byte]; });
  } else if (narrow.type == DataType::kBf16) {
    for_each_pair(narrow, wide, [](std::uint16_t half, float& value) { value = bf16_to_float(half); });
  } else {
    for_each_pair(narrow, wide, [](std::uint16_t half, float& value) { value = fp16_to_float(half); });
  }
  return wide;
}

void round_into(const Matrix& narrow, const Matrix& wide) {
  if (narrow.type == DataType::kBf16) {
    for_each_pair(narrow, wide, [](std::uint16_t& half, float value) { half = float_to_bf16(value); });
  } else {
    for_each_pair(narrow, wide, [](std::uint16_t& half, float value) { half = float_to_fp16(value); });
  }
}

template <class Real, class Routine>
void call_trsm(Routine routine, const TriangularSolve& solve) {
  const Storage a = storage_of(solve.a);
  const Storage b = storage_of(solve.b);
  routine(CblasColMajor, solve.side == Side::kLeft ? CblasLeft : CblasRight,
          is_stored_lower(solve) ? CblasLower : CblasUpper, operation_on(a),
          solve.unit_diagonal ? CblasUnit : CblasNonUnit, b.rows, b.columns, Real{1},
          static_cast<const Real*>(solve.a.data), a.leading, static_cast<Real*>(solve.b.data), b.leading);
}

template <class Real>
void eliminate(const Matrix& block) {
  const auto column_at = [&](std::int64_t index) { return static_cast<Real*>(block.data) + block.offset(0, index); };
  for (std::int64_t pivot = 0; pivot < block.rows; ++pivot) {
    Real* multipliers = column_at(pivot);
    const Real diagonal = multipliers[pivot];
    for (std::int64_t row = pivot + 1; row < block.rows; ++row) multipliers[row] /= diagonal;
    for (std::int64_t index = pivot + 1; index < block.columns; ++index) {
      Real* column = column_at(index);
      const Real factor = column[pivot];
      for (std::int64_t row = pivot + 1; row < block.rows; ++row) column[row] -= multipliers[row] * factor;
    }
  }
}

}  // namespace

int set_blas_threads(int threads) {
  openblas_set_num_threads(threads);
  return openblas_get_num_threads();
}

std::string blas_version() {
  const Strings words = split_words(openblas_get_config());
  return words.size() >= 2 && words[0] == "OpenBLAS" ? words[1] : "unknown";
}

std::string blas_kernel() { return openblas_get_corename(); }

void multiply(const Gemm& gemm, WideCopies& copies) {
  Gemm wide = gemm;
  if (element_bytes(gemm.a.type) <= 2) {
    wide.a = widened(gemm.a, copies.a);
    wide.b = widened(gemm.b, copies.b);
  }
  if (element_bytes(gemm.c.type) > 2) return multiply_natively(wide);
  wide.c = gemm.beta == 0 ? packed_like(gemm.c, copies.c) : widened(gemm.c, copies.c);
  multiply_natively(wide);
  round_into(gemm.c, wide.c);
}

void multiply_vector(const Matrix& matrix, Span vector, Span product) {
  const Storage a = storage_of(matrix);
  cblas_sgemv(CblasColMajor, operation_on(a), a.rows, a.columns, 1, static_cast<const float*>(matrix.data), a.leading,
              static_cast<const float*>(vector.data), 1, 0, static_cast<float*>(product.data), 1);
}

// LAPACK has no LU without pivoting. Halving the block puts nearly all the work into GEMM.
void factor_lu(const Matrix& block) {
  if (block.rows <= kSmallestLuSplit) {
    return block.type == DataType::kFp64 ? eliminate<double>(block) : eliminate<float>(block);
  }
  const std::int64_t half = block.rows / 2;
  const std::int64_t rest = block.rows - half;
  const Matrix corner = block.block(0, 0, half, half);
  const Matrix right = block.block(0, half, half, rest);
  const Matrix below = block.block(half, 0, rest, half);
  const Matrix trailing = block.block(half, half, rest, rest);
  factor_lu(corner);
  solve_triangular({.a = corner, .b = right, .side = Side::kLeft, .triangle = Triangle::kLower, .unit_diagonal = true});
  solve_triangular({.a = corner, .b = below, .side = Side::kRight, .triangle = Triangle::kUpper});
  multiply_natively({.a = below, .b = right, .c = trailing, .alpha = -1, .beta = 1});
  factor_lu(trailing);
}

void solve_triangular(const TriangularSolve& solve) {
  if (solve.a.type == DataType::kFp64) {
    call_trsm<double>(cblas_dtrsm, with_column_major_result(solve));
  } else {
    call_trsm<float>(cblas_strsm, with_column_major_result(solve));
  }
}

}  // namespace shakedown::device::cpu
