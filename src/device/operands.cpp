#include "device/operands.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <string>

#include "core/error.hpp"
#include "device/functors/operand.hpp"

namespace shakedown::device {
namespace {

std::string describe(const Matrix& matrix) {
  return fmt::format("{} x {} {} with strides {} and {}", matrix.rows, matrix.columns, name_of(matrix.type),
                     matrix.row_stride, matrix.column_stride);
}

/// The stride of a dimension of one does not matter.
bool is_column_major(const Matrix& matrix) {
  return (matrix.rows <= 1 || matrix.row_stride == 1) && (matrix.columns <= 1 || matrix.column_stride >= matrix.rows);
}

bool is_strictly_column_major(const Matrix& matrix) {
  return matrix.row_stride == 1 && matrix.column_stride >= matrix.rows;
}

/// A single row or column can be read both ways. Its strides then decide, as they keep its alignment.
bool is_stored_transposed(const Matrix& matrix) {
  if (is_strictly_column_major(matrix)) return false;
  return is_strictly_column_major(matrix.transposed()) || !is_column_major(matrix);
}

void require_scales(const Gemm& gemm) {
  if (gemm.a_scales.count == 0 && gemm.b_scales.count == 0) return;
  const std::int64_t k = depth_of(gemm.a);
  const std::int64_t for_a = scale_count(gemm.a.type, gemm.c.rows, k);
  const std::int64_t for_b = scale_count(gemm.a.type, gemm.c.columns, k);
  if (k % scale_block(gemm.a.type) != 0 || std::cmp_not_equal(gemm.a_scales.bytes(), for_a) ||
      std::cmp_not_equal(gemm.b_scales.bytes(), for_b)) {
    throw std::invalid_argument(fmt::format("{} by {} needs whole blocks of {}, and {} and {} bytes of scales",
                                            describe(gemm.a), describe(gemm.b), scale_block(gemm.a.type), for_a,
                                            for_b));
  }
}

bool is_fp32_or_fp64(DataType type) { return type == DataType::kFp32 || type == DataType::kFp64; }

Support unsupported(std::string reason) { return {Support::Level::kUnsupported, std::move(reason)}; }

}  // namespace

Storage storage_of(const Matrix& matrix) {
  const bool transposed = is_stored_transposed(matrix);
  const Matrix stored = transposed ? matrix.transposed() : matrix;
  if (!is_column_major(stored)) {
    throw std::invalid_argument(fmt::format("a matrix of {} is neither row-major nor column-major", describe(matrix)));
  }
  const std::int64_t leading = std::max({stored.column_stride, stored.rows, std::int64_t{1}});
  if (std::max(leading, stored.columns) > std::numeric_limits<int>::max()) {
    throw std::invalid_argument(fmt::format("a matrix of {} is beyond the 32-bit sizes of BLAS", describe(matrix)));
  }
  return {transposed, static_cast<int>(stored.rows), static_cast<int>(stored.columns), static_cast<int>(leading)};
}

void require_narrow_layout(const Gemm& gemm) {
  constexpr std::int64_t kBytes = 16;
  const auto is_aligned = [](const void* data) { return reinterpret_cast<std::uintptr_t>(data) % kBytes == 0; };
  for (const Matrix& matrix : {gemm.a.transposed(), gemm.b, gemm.c}) {
    const std::int64_t size = element_bytes(matrix.type);
    if (!is_strictly_column_major(matrix) || !is_aligned(matrix.data) || matrix.rows * size % kBytes != 0 ||
        matrix.column_stride * size % kBytes != 0) {
      throw std::invalid_argument(
          fmt::format("a GEMM of {} needs inputs that run along K, and every line on a multiple of 16 bytes, unlike {}",
                      name_of(gemm.a.type), describe(matrix)));
    }
  }
  if (!is_aligned(gemm.a_scales.data) || !is_aligned(gemm.b_scales.data)) {
    throw std::invalid_argument("block scales must start on a multiple of 16 bytes");
  }
}

Gemm with_column_major_result(const Gemm& gemm) {
  const bool fits = gemm.a.type == gemm.b.type && gemm.a.rows == gemm.c.rows && gemm.b.columns == gemm.c.columns &&
                    gemm.a.columns == gemm.b.rows;
  if (!fits || std::min({gemm.c.rows, gemm.c.columns, gemm.a.columns}) < 1) {
    throw std::invalid_argument(
        fmt::format("cannot multiply {} by {} into {}", describe(gemm.a), describe(gemm.b), describe(gemm.c)));
  }
  require_scales(gemm);
  if (!storage_of(gemm.c).transposed) return gemm;
  Gemm restated = gemm;
  restated.a = gemm.b.transposed();
  restated.b = gemm.a.transposed();
  restated.c = gemm.c.transposed();
  std::swap(restated.a_scales, restated.b_scales);
  return restated;
}

TriangularSolve with_column_major_result(const TriangularSolve& solve) {
  const std::int64_t order = solve.side == Side::kLeft ? solve.b.rows : solve.b.columns;
  if (solve.a.rows != order || solve.a.columns != order || solve.a.type != solve.b.type ||
      !is_fp32_or_fp64(solve.a.type)) {
    throw std::invalid_argument(fmt::format("cannot solve with {} for {}", describe(solve.a), describe(solve.b)));
  }
  if (!storage_of(solve.b).transposed) return solve;
  return {solve.a.transposed(), solve.b.transposed(), solve.side == Side::kLeft ? Side::kRight : Side::kLeft,
          solve.triangle == Triangle::kLower ? Triangle::kUpper : Triangle::kLower, solve.unit_diagonal};
}

std::vector<Gemm> with_column_major_results(std::span<const Gemm> gemms) {
  std::vector<Gemm> restated;
  for (const Gemm& gemm : gemms) {
    if (gemm.types() != gemms.front().types()) throw std::invalid_argument("a grouped GEMM mixes types");
    if (gemm.c.rows > 0 && gemm.c.columns > 0) restated.push_back(with_column_major_result(gemm));
  }
  return restated;
}

bool is_stored_lower(const TriangularSolve& solve) {
  return (solve.triangle == Triangle::kLower) != storage_of(solve.a).transposed;
}

Support support_of_combination(const GemmTypes& types) {
  const auto is_half = [](DataType type) { return type == DataType::kFp16 || type == DataType::kBf16; };
  bool has_output = types.output == types.input;
  if (is_narrow(types.input)) {
    has_output = is_half(types.output) || types.output == DataType::kFp32;
  } else if (is_half(types.input)) {
    has_output = has_output || types.output == DataType::kFp32;
  } else if (!is_fp32_or_fp64(types.input)) {
    return unsupported(fmt::format("there is no GEMM of {}", name_of(types.input)));
  }
  if (!has_output) {
    return unsupported(fmt::format("there is no GEMM from {} to {}", name_of(types.input), name_of(types.output)));
  }
  if (types.block_scaled ? !is_narrow(types.input) : types.input == DataType::kFp4Pair) {
    return unsupported("fp4 needs block scales, fp8 may have them, and no other type can");
  }
  if (types.tf32 && types.input != DataType::kFp32) return unsupported("tf32 is a way of multiplying fp32 only");
  return {};
}

void require_gemm_support(const Device& device, const GemmTypes& types) {
  const Support support = device.gemm_support(types);
  if (support.level == Support::Level::kUnsupported) throw RunError(device.info().label() + ": " + support.reason);
}

void require_same_layout(const Matrix& planned, const Matrix& given) {
  if (planned.type != given.type || planned.rows != given.rows || planned.columns != given.columns ||
      planned.row_stride != given.row_stride || planned.column_stride != given.column_stride) {
    throw std::invalid_argument(fmt::format("a plan for {} was given {}", describe(planned), describe(given)));
  }
}

void require_same_layout(const Gemm& planned, const Gemm& given) {
  require_same_layout(planned.a, given.a);
  require_same_layout(planned.b, given.b);
  require_same_layout(planned.c, given.c);
  if (planned.types() != given.types()) throw std::invalid_argument("a plan cannot turn tf32 or scaling on or off");
}

void require_lu_block(const Matrix& block) {
  if (block.rows != block.columns || storage_of(block).transposed || !is_fp32_or_fp64(block.type)) {
    throw std::invalid_argument(
        fmt::format("LU needs a square column-major block of fp32 or fp64, not {}", describe(block)));
  }
}

void require_vector_product(const Matrix& matrix, Span vector, Span product) {
  const bool all_fp32 = matrix.type == DataType::kFp32 && vector.type == matrix.type && product.type == matrix.type;
  if (!all_fp32 || vector.count != matrix.columns || product.count != matrix.rows || vector.count == 0) {
    throw std::invalid_argument(fmt::format("cannot multiply {} by {} of {} into {} of {}", describe(matrix),
                                            vector.count, name_of(vector.type), product.count, name_of(product.type)));
  }
}

void require_copyable(Span from, Span to) {
  if (from.bytes() != to.bytes()) {
    throw std::invalid_argument(fmt::format("cannot copy {} bytes to {} bytes", from.bytes(), to.bytes()));
  }
}

std::size_t bytes_to_allocate(DataType type, std::int64_t count) {
  if (count < 0 || count > std::numeric_limits<std::int64_t>::max() / element_bytes(type)) {
    throw std::invalid_argument(fmt::format("cannot allocate {} elements of {}", count, name_of(type)));
  }
  return static_cast<std::size_t>(count * element_bytes(type));
}

}  // namespace shakedown::device
