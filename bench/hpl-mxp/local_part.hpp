#pragma once

#include "bench/hpl-mxp/gmres.hpp"
#include "bench/hpl-mxp/problem.hpp"
#include "device/device.hpp"

namespace shakedown::bench::hpl {

/// One rank's blocks of the matrix, and how whole vectors on the host meet them.
class LocalPart {
 public:
  /// It only allocates, so it waits for no other rank.
  LocalPart(const Problem& solved, int rank, device::Device& own_device);

  /// Copies the elements of `whole` that this rank has along `axis` to an FP64 span.
  void scatter(const Vector& whole, const mpi::CyclicAxis& axis, device::Span local) const;
  /// The whole vector, from FP64 spans that the ranks of each row are to add up. It overwrites them.
  [[nodiscard]] Vector sum_by_rows(device::Span local, const mpi::ProcessGrid& grid) const;
  /// The whole vector, from FP64 spans that are the same down each column.
  [[nodiscard]] Vector gather_by_columns(device::Span local, const mpi::ProcessGrid& grid) const;

  /// Where the blocks from (first_row, first_column) up to the ends meet this rank's.
  [[nodiscard]] device::Matrix blocks(std::int64_t first_row, std::int64_t end_row, std::int64_t first_column,
                                      std::int64_t end_column) const;
  /// Queues the product, unless this rank's share of it is empty.
  void multiply(const device::Gemm& gemm, device::Stream& on) const;

  const Problem problem;
  const mpi::CyclicAxis rows;
  const mpi::CyclicAxis columns;
  device::Device& device;
  /// For all but the panels.
  const std::unique_ptr<device::Stream> stream;
  /// FP32 and column-major: first the matrix, and then L and U.
  device::Matrix matrix;

 private:
  [[nodiscard]] Vector gather(device::Span local, const mpi::CyclicAxis& axis, mpi::Communicator& owners,
                              const mpi::ProcessGrid& grid) const;

  device::Buffer elements_;
  device::Buffer gathered_;
  device::Buffer on_host_;
};

}  // namespace shakedown::bench::hpl
