#pragma once

#include "bench/hpl-mxp/local_part.hpp"

namespace shakedown::bench::hpl {

/// Solves L U x = b with the distributed factors, in FP32.
class Substitution {
 public:
  explicit Substitution(const LocalPart& part);

  /// All ranks call it together.
  [[nodiscard]] Vector solve(const Vector& b, const mpi::ProcessGrid& grid) const;

 private:
  void sweep(device::Triangle triangle, const mpi::ProcessGrid& grid) const;

  const LocalPart& part_;
  /// Along this rank's rows: what is left of the right side. The ranks of a row hold parts of a sum.
  device::Buffer remainder_;
  /// Along its columns: the solution so far.
  device::Buffer solution_;
  device::Buffer in_fp64_;
};

}  // namespace shakedown::bench::hpl
