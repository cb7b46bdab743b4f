#include "bench/hpl-mxp/substitution.hpp"

namespace shakedown::bench::hpl {
namespace {

using device::DataType;
using device::Span;
using device::Triangle;

device::Matrix as_column(Span span) { return span.matrix(span.count, 1, device::Order::kColumnMajor); }

Span blocks_of(Span local, const mpi::CyclicAxis& axis, std::int64_t first, std::int64_t end) {
  return local.slice(axis.local_before_block(first), axis.local_before_block(end) - axis.local_before_block(first));
}

}  // namespace

Substitution::Substitution(const LocalPart& part)
    : part_(part),
      remainder_(part.device.allocate(DataType::kFp32, part.matrix.rows)),
      solution_(part.device.allocate(DataType::kFp32, part.matrix.columns)),
      in_fp64_(part.device.allocate(DataType::kFp64, part.matrix.columns)) {}

Vector Substitution::solve(const Vector& b, const mpi::ProcessGrid& grid) const {
  part_.scatter(b, part_.columns, in_fp64_.span());
  part_.device.launch(device::Convert{as_column(in_fp64_.span()), as_column(solution_.span())}, *part_.stream);
  sweep(Triangle::kLower, grid);
  sweep(Triangle::kUpper, grid);
  part_.device.launch(device::Convert{as_column(solution_.span()), as_column(in_fp64_.span())}, *part_.stream);
  return part_.gather_by_columns(in_fp64_.span(), grid);
}

// Each block of `solution_` holds the right side until its turn. All the ranks of a row then work on it at once.
void Substitution::sweep(Triangle triangle, const mpi::ProcessGrid& grid) const {
  device::Stream& stream = *part_.stream;
  const std::int64_t blocks = part_.rows.blocks();
  const bool forward = triangle == Triangle::kLower;
  part_.device.launch(device::FillConstant{remainder_.span(), 0}, stream);
  for (std::int64_t turn = 0; turn < blocks; ++turn) {
    const std::int64_t block = forward ? turn : blocks - 1 - turn;
    const std::int64_t first_known = forward ? 0 : block + 1;
    const std::int64_t end_known = forward ? block : blocks;
    const Span remainder = blocks_of(remainder_.span(), part_.rows, block, block + 1);
    const Span unknown = blocks_of(solution_.span(), part_.columns, block, block + 1);
    const bool on_diagonal = remainder.count > 0 && unknown.count > 0;

    if (on_diagonal) part_.device.copy(unknown, remainder, stream);
    if (remainder.count > 0) {
      part_.multiply({.a = part_.blocks(block, block + 1, first_known, end_known),
                      .b = as_column(blocks_of(solution_.span(), part_.columns, first_known, end_known)),
                      .c = as_column(remainder),
                      .alpha = -1,
                      .beta = 1},
                     stream);
      grid.along_row().reduce(remainder, remainder, mpi::Reduction::kSum, part_.columns.owner_of(block), stream);
    }
    if (on_diagonal) {
      part_.device.solve_triangular({.a = part_.blocks(block, block + 1, block, block + 1),
                                     .b = as_column(remainder),
                                     .triangle = triangle,
                                     .unit_diagonal = forward},
                                    stream);
      part_.device.copy(remainder, unknown, stream);
    }
    if (unknown.count > 0) grid.along_column().broadcast(unknown, unknown, part_.rows.owner_of(block), stream);
  }
}

}  // namespace shakedown::bench::hpl
