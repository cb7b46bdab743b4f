#pragma once

#include "bench/hpl-mxp/local_part.hpp"

namespace shakedown::bench::hpl {

/// Fasi and Higham's matrix is the product of unit triangles that hold -a below the diagonal and -b above it.
struct FasiHigham {
  double a = 0;
  double b = 0;

  /// With a = b / 2 and a condition number of 1,000. An N below 100 gets the values for 100.
  static FasiHigham for_size(std::int64_t n);
  /// In the infinity norm.
  [[nodiscard]] double condition_number(std::int64_t n) const;
};

/// What row i and column j of that matrix are multiplied by: a random sign, and a magnitude from 1 to 2. Without them
/// all panels would be equal, and one that went to the wrong rank would not show.
double row_scale(std::uint64_t seed, std::int64_t row);
double column_scale(std::uint64_t seed, std::int64_t column);

/// Uniform between -0.5 and 0.5.
Vector right_side(const Problem& problem);

/// The FP64 matrix, which is regenerated for each use. All ranks call each method but the constructor together.
class TestMatrix {
 public:
  explicit TestMatrix(const LocalPart& part);

  /// Rounds it into the local part, and returns its infinity norm. This comes before any other use.
  double generate(const mpi::ProcessGrid& grid);
  [[nodiscard]] Vector times(const Vector& x, const mpi::ProcessGrid& grid) const;

  struct Products {
    Vector plain;
    Vector by_squares;
  };
  /// A part of what the local parts now hold, times `x`; and the squares of its entries, times `weights`.
  [[nodiscard]] Products stored_times(device::MatrixPart which, const Vector& x, const Vector& weights,
                                      const mpi::ProcessGrid& grid) const;

 private:
  void fill_tables(const Vector& diagonal) const;
  [[nodiscard]] Vector multiply(const Vector& x, bool magnitudes, const mpi::ProcessGrid& grid) const;

  const LocalPart& part_;
  std::uint64_t entry_seed_;
  device::Buffer row_table_;
  device::Buffer column_table_;
  /// Two vectors each.
  device::Buffer inputs_;
  device::Buffer outputs_;
};

}  // namespace shakedown::bench::hpl
