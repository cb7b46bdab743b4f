#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "device/operations.hpp"
#include "mpi/process_grid.hpp"

namespace shakedown::bench::hpl {

/// What the panels are rounded to for the products that update the rest. The matrix itself is kept in FP32.
struct Precision {
  std::string_view name;
  device::GemmTypes types;
  /// The largest relative error of that rounding.
  double roundoff = 0;
  /// Its exponent is too short for a matrix as it comes.
  bool needs_scaling = false;
  /// HPL-MxP forbids formats of fewer than 16 bits.
  bool within_rules = true;

  [[nodiscard]] bool is_true_fp32() const { return types == device::GemmTypes{}; }
};

inline constexpr std::array<Precision, 5> kPrecisions{{
    {"fp32", {}},
    {"tf32", {.tf32 = true}, 0x1p-11},
    {"fp16", {.input = device::DataType::kFp16}, 0x1p-11, true},
    {"bf16", {.input = device::DataType::kBf16}, 0x1p-8},
    {"fp8", {.input = device::DataType::kFp8}, 0x1p-4, true, false},
}};

struct MatrixKind {
  std::string_view name;
  bool is_dominant = false;
};

inline constexpr std::array<MatrixKind, 2> kMatrixKinds{{{"fasi-higham"}, {"dominant", true}}};

/// Tensor cores want dimensions that are multiples of this. The matrix is extended to one with an identity.
inline constexpr std::int64_t kAlignment = 16;

struct Problem {
  std::int64_t n = 1;
  std::int64_t block = 1;
  mpi::GridShape grid;
  Precision precision = kPrecisions.front();
  MatrixKind matrix = kMatrixKinds.front();
  std::uint64_t seed = 1;

  [[nodiscard]] std::int64_t padded_n() const { return (n + kAlignment - 1) / kAlignment * kAlignment; }
  [[nodiscard]] mpi::CyclicAxis rows_of(int rank) const { return {padded_n(), block, grid.rows, rank / grid.columns}; }
  [[nodiscard]] mpi::CyclicAxis columns_of(int rank) const {
    return {padded_n(), block, grid.columns, rank % grid.columns};
  }
  /// HPL-MxP's count, whatever was really done.
  [[nodiscard]] double flops() const;
  /// Of the rank that needs most.
  [[nodiscard]] double memory_bytes() const;
  [[nodiscard]] std::string grid_name() const;
};

/// The block that was fastest on a CPU; on a GPU, the largest that leaves each rank enough blocks to balance the work.
std::int64_t default_block(std::int64_t n, mpi::GridShape grid, bool on_gpu);

/// The largest N for which `problem_of(N)` needs at most `memory_bytes`, or 0.
std::int64_t largest_n(const std::function<Problem(std::int64_t)>& problem_of, double memory_bytes);

}  // namespace shakedown::bench::hpl
