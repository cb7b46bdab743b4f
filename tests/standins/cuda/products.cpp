#include "tests/standins/cuda/products.hpp"

#include "device/cpu/blas.hpp"
#include "device/operands.hpp"
#include "tests/standins/cuda/block_scales.hpp"

namespace shakedown::standin {
namespace {

using device::DataType;

constexpr double kCallS = 200e-6;
constexpr double kFlopsPerS = 20e9;

DataType data_type_for(cudaDataType_t type) {
  if (type == CUDA_R_64F) return DataType::kFp64;
  if (type == CUDA_R_32F) return DataType::kFp32;
  if (type == CUDA_R_16F) return DataType::kFp16;
  if (type == CUDA_R_8F_E4M3) return DataType::kFp8;
#if CUBLAS_VER_MAJOR * 100 + CUBLAS_VER_MINOR >= 1208
  if (type == CUDA_R_4F_E2M1) return DataType::kFp4Pair;
#endif
  require(type == CUDA_R_16BF, "this data type is not simulated", Refusal::Kind::kUnsupported);
  return DataType::kBf16;
}

bool is_fp64(cublasComputeType_t compute) {
  return compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC;
}

bool is_offered(DataType input, DataType output, cublasComputeType_t compute) {
  if (is_narrow(input)) return compute == CUBLAS_COMPUTE_32F && !is_narrow(output) && output != DataType::kFp64;
  if (is_fp64(compute)) return input == DataType::kFp64 && output == input;
  if (compute == CUBLAS_COMPUTE_32F_FAST_TF32) return input == DataType::kFp32 && output == input;
  if (compute != CUBLAS_COMPUTE_32F && compute != CUBLAS_COMPUTE_32F_PEDANTIC) return false;
  if (input == DataType::kBf16 && machine().capability_major < 8) return false;
  return input != DataType::kFp64 && (output == input || output == DataType::kFp32);
}

/// A copy with the 10 bits of fraction that TF32 keeps.
device::Matrix as_tf32(const device::Matrix& matrix, std::vector<float>& memory) {
  memory.resize(static_cast<std::size_t>(matrix.rows * matrix.columns));
  const device::Matrix copy = device::host_span(memory).matrix(matrix.rows, matrix.columns, device::Order::kRowMajor);
  const device::Convert convert{matrix, copy};
  for (std::int64_t index = 0; index < convert.size(); ++index) convert(index);
  for (float& value : memory) {
    value = device::same_bits<float>((device::same_bits<std::uint32_t>(value) + 0x1000U) & ~0x1fffU);
  }
  return copy;
}

}  // namespace

cublasStatus_t blas_status_for(const Refusal& refusal) {
  if (refusal.kind == Refusal::Kind::kInvalidValue) return CUBLAS_STATUS_INVALID_VALUE;
  if (refusal.kind == Refusal::Kind::kBadHandle) return CUBLAS_STATUS_NOT_INITIALIZED;
  return refusal.kind == Refusal::Kind::kUnsupported ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_EXECUTION_FAILED;
}

device::Matrix operand(const void* data, cudaDataType_t type, std::int64_t rows, std::int64_t columns,
                       std::int64_t leading, cublasOperation_t operation) {
  const bool plain = operation == CUBLAS_OP_N;
  require(rows >= 0 && columns >= 0, "a dimension is negative");
  require(leading >= std::max<std::int64_t>(plain ? rows : columns, 1), "a leading dimension is too small");
  // The library counts FP4 values, and a Matrix their bytes.
  const std::int64_t packing = values_per_element(data_type_for(type));
  std::int64_t& adjacent = plain ? rows : columns;
  require(adjacent % packing == 0 && leading % packing == 0, "a line of FP4 ends within a byte");
  adjacent /= packing;
  leading /= packing;
  return {const_cast<void*>(data), data_type_for(type), rows, columns, plain ? 1 : leading, plain ? leading : 1};
}

void require_product(const device::Gemm& gemm, cublasComputeType_t compute) {
  require(gemm.a.rows == gemm.c.rows && gemm.b.columns == gemm.c.columns && gemm.a.columns == gemm.b.rows,
          "the matrices' shapes do not fit together");
  require(gemm.a.type == gemm.b.type && is_offered(gemm.a.type, gemm.c.type, compute),
          "these data and compute types do not go together", Refusal::Kind::kUnsupported);
}

double scale_at(const void* scales, int index, cublasComputeType_t compute) {
  require(scales != nullptr && residence_of(scales) != Residence::kDevice, "alpha and beta must be on the host");
  return device::load<double>(scales, is_fp64(compute) ? DataType::kFp64 : DataType::kFp32, index);
}

double seconds_for_flops(double flops) { return kCallS + flops / kFlopsPerS; }

double seconds_for(const device::Gemm& gemm) {
  const std::int64_t k = gemm.a.columns * values_per_element(gemm.a.type);
  return seconds_for_flops(2 * static_cast<double>(gemm.c.rows * gemm.c.columns * k));
}

double next_stall() {
  static std::int64_t products = 0;
  return gpu_at(scheduler().current_device).faults.stall && ++products % 10 == 0 ? 11 : 1;
}

void compute_product(const device::Gemm& gemm, int device) {
  if (gemm.c.rows == 0 || gemm.c.columns == 0) return;
  device::Gemm rounded = gemm;
  device::cpu::WideCopies copies;
  if (gemm.tf32) {
    rounded.a = as_tf32(gemm.a, copies.a);
    rounded.b = as_tf32(gemm.b, copies.b);
  } else if (gemm.types().block_scaled) {
    rounded.a = dequantised(gemm.a, gemm.a_scales.data, copies.a);
    rounded.b = dequantised(gemm.b.transposed(), gemm.b_scales.data, copies.b).transposed();
  }
  device::cpu::multiply(rounded, copies);
  if (gpu_at(device).faults.nudge) store(gemm.c, 0, 0, device::load<double>(gemm.c, 0, 0) + 1);
  spoil(gpu_at(device).faults, gemm.c);
}

void hang_if_faulty(cudaStream_t stream) {
  if (gpu_at(scheduler().current_device).faults.hang) scheduler().enqueue(stream, [] { return std::nullopt; });
}

}  // namespace shakedown::standin
