#include "bench/hpl-mxp/local_part.hpp"

#include <algorithm>

namespace shakedown::bench::hpl {
namespace {

using device::DataType;
using device::Span;

/// Columns start on a cache line, and never a large power of two apart, which would make them share cache sets.
std::int64_t leading_dimension(std::int64_t rows) {
  constexpr std::int64_t kLineElements = 32;
  return ((rows + kLineElements - 1) / kLineElements | 1) * kLineElements;
}

/// The first owner has the most.
std::int64_t longest_share(mpi::CyclicAxis axis) {
  axis.own = 0;
  return axis.local_length();
}

}  // namespace

LocalPart::LocalPart(const Problem& solved, int rank, device::Device& own_device)
    : problem(solved),
      rows(problem.rows_of(rank)),
      columns(problem.columns_of(rank)),
      device(own_device),
      stream(device.make_stream()) {
  const std::int64_t leading = leading_dimension(rows.local_length());
  elements_ = device.allocate(DataType::kFp32, leading * columns.local_length());
  matrix = {elements_.span().data, DataType::kFp32, rows.local_length(), columns.local_length(), 1, leading};
  const std::int64_t whole = std::max(longest_share(rows) * rows.owners, longest_share(columns) * columns.owners);
  gathered_ = device.allocate(DataType::kFp64, whole);
  on_host_ = device.allocate(DataType::kFp64, whole, device::Placement::kPinnedHost);
  device.launch(device::FillConstant{gathered_.span(), 0}, *stream);
}

void LocalPart::scatter(const Vector& whole, const mpi::CyclicAxis& axis, Span local) const {
  Vector share(static_cast<std::size_t>(local.count));
  for (std::int64_t index = 0; index < axis.local_before(problem.n); ++index) {
    share[static_cast<std::size_t>(index)] = whole[static_cast<std::size_t>(axis.global_index(index))];
  }
  device.copy(device::host_span(share), local, *stream);
  stream->synchronize();
}

Vector LocalPart::sum_by_rows(Span local, const mpi::ProcessGrid& grid) const {
  if (local.count > 0) grid.along_row().all_reduce(local, local, mpi::Reduction::kSum, *stream);
  return gather(local, rows, grid.along_column(), grid);
}

Vector LocalPart::gather_by_columns(Span local, const mpi::ProcessGrid& grid) const {
  return gather(local, columns, grid.along_row(), grid);
}

Vector LocalPart::gather(Span local, const mpi::CyclicAxis& axis, mpi::Communicator& owners,
                         const mpi::ProcessGrid& grid) const {
  const std::int64_t share = longest_share(axis);
  const Span all = gathered_.span().slice(0, share * axis.owners);
  device.copy(local, all.slice(axis.own * share, local.count), *stream);
  owners.all_gather(all.slice(axis.own * share, share), all, *stream);
  device.copy(all, on_host_.span().slice(0, all.count), *stream);
  grid.wait(*stream);

  Vector whole(static_cast<std::size_t>(problem.n));
  for (mpi::CyclicAxis owner{axis.length, axis.block, axis.owners}; owner.own < axis.owners; ++owner.own) {
    const double* elements = static_cast<const double*>(on_host_.span().data) + owner.own * share;
    for (std::int64_t index = 0; index < owner.local_before(problem.n); ++index) {
      whole[static_cast<std::size_t>(owner.global_index(index))] = elements[index];
    }
  }
  return whole;
}

device::Matrix LocalPart::blocks(std::int64_t first_row, std::int64_t end_row, std::int64_t first_column,
                                 std::int64_t end_column) const {
  const std::int64_t top = rows.local_before_block(first_row);
  const std::int64_t left = columns.local_before_block(first_column);
  return matrix.block(top, left, rows.local_before_block(end_row) - top, columns.local_before_block(end_column) - left);
}

void LocalPart::multiply(const device::Gemm& gemm, device::Stream& on) const {
  if (gemm.c.rows == 0 || gemm.c.columns == 0 || gemm.a.columns == 0) return;
  device.plan_gemm(gemm, device::Tuning::kFirstChoice, on)->run(on);
}

}  // namespace shakedown::bench::hpl
