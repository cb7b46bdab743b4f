#include "bench/hpl-mxp/factorisation.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "device/inspect.hpp"

namespace shakedown::bench::hpl {
namespace {

using device::DataType;
using device::Matrix;
using device::Order;
using device::Side;
using device::Triangle;

/// Tensor cores take over the parts of a triangular solve that are larger than this.
constexpr std::int64_t kSmallestSolveSplit = 128;

device::Span elements_of(const Matrix& packed) { return {packed.data, packed.type, packed.rows * packed.columns}; }

/// The power of two that brings a typical entry near 8, which leaves room both ways even in FP8.
double scale_for(double typical) { return std::isnormal(typical) ? std::exp2(3 - std::round(std::log2(typical))) : 1; }

}  // namespace

void Factorisation::Parcel::send(mpi::Communicator& to, device::Span contents, int root, device::Stream& stream) {
  if (to.size() == 1 || contents.count == 0) return;
  is_sender = to.rank() == root;
  finish = to.start_broadcast(contents, root, stream);
}

void Factorisation::Parcel::receive() {
  if (!is_sender) release();
}

void Factorisation::Parcel::release() {
  if (finish) std::exchange(finish, nullptr)();
}

Factorisation::Factorisation(const LocalPart& part)
    : part_(part),
      precision_(part.problem.precision),
      steps_(part.rows.blocks()),
      copies_upper_(part.rows.owners > 1 || precision_.types.input != DataType::kFp32),
      panel_stream_(part.device.make_stream(device::Priority::kHigh)),
      reached_(part.device.make_event()),
      solves_in_tf32_(!precision_.is_true_fp32() &&
                      part.device.gemm_support({.tf32 = true}).level == device::Support::Level::kNative),
      updating_(part.device),
      making_panels_(part.device),
      broadcasting_(part.device) {
  // Filling them now keeps the first touch of their pages out of the timed run.
  const auto cleared = [&](DataType type, std::int64_t count) {
    device::Buffer buffer = part.device.allocate(type, count);
    part.device.launch(device::FillConstant{buffer.span(), 0}, *part.stream);
    return buffer;
  };
  const std::int64_t width = part.rows.length_of(0);
  for (Panels& panels : panels_) {
    panels.diagonal_memory = cleared(DataType::kFp32, width * width);
    panels.lower_memory = cleared(precision_.types.input, part.matrix.rows * width);
    panels.upper_memory = cleared(precision_.types.input, copies_upper_ ? width * part.matrix.columns : 0);
  }
  if (part.device.info().backend == "cpu") return;
  // A stream's first LU and first solve open the vendor's libraries and take their workspace, which waits for the whole
  // GPU and would be timed. The answers are not used.
  const auto scrap = [&](std::size_t set) {
    return panels_.at(set).diagonal_memory.span().matrix(width, width, Order::kColumnMajor);
  };
  const device::TriangularSolve solve{.a = scrap(0), .b = scrap(1).block(0, 0, width, 1), .unit_diagonal = true};
  part.device.solve_triangular(solve, *part.stream);
  order(*part.stream, *panel_stream_);
  part.device.solve_triangular(solve, *panel_stream_);
  part.device.factor_lu(scrap(0), *panel_stream_);
  panel_stream_->synchronize();
}

FactorTimes Factorisation::run(const mpi::ProcessGrid& grid) {
  device::Stream& main = *part_.stream;
  device::Stream& ahead = *panel_stream_;
  if (precision_.needs_scaling) choose_scales(grid);
  // With one row of ranks U goes nowhere, so nothing is gained by making it early, and no rank need wait for it.
  const bool upper_goes_ahead = part_.rows.owners > 1;

  order(main, ahead);
  make_lower_panel(0, grid);
  make_upper_panel(0, grid);
  for (std::int64_t step = 0, next = 1; next < steps_; ++step, ++next) {
    broadcasting_.time(ahead, [&] {
      panels_of(step).lower_across.receive();
      panels_of(step).upper_down.receive();
    });
    order(ahead, main);
    order(main, ahead);
    update(step, next, steps_, next, next + 1, ahead);
    make_lower_panel(next, grid);
    if (upper_goes_ahead) {
      update(step, next, next + 1, next + 1, steps_, ahead);
      make_upper_panel(next, grid);
      update(step, next + 1, steps_, next + 1, steps_, main);
    } else {
      update(step, next, steps_, next + 1, steps_, main);
      order(main, ahead);
      make_upper_panel(next, grid);
    }
  }
  for (Panels& panels : panels_) {
    for (Parcel* parcel : {&panels.diagonal_down, &panels.diagonal_across, &panels.lower_across, &panels.upper_down}) {
      parcel->release();
    }
  }
  order(ahead, main);
  grid.wait(main);
  return {updating_.take_total_s(), making_panels_.take_total_s(), broadcasting_.take_total_s()};
}

void Factorisation::choose_scales(const mpi::ProcessGrid& grid) {
  constexpr std::int64_t kSampleWidth = 64;
  // The mean squares on and off the diagonal, in the matrix's first corner.
  std::vector<double> squares(2);
  if (grid.group().rank() == 0) {
    const std::int64_t width = std::min({kSampleWidth, part_.problem.n, part_.problem.block});
    const Vector corner = device::download(part_.device, part_.matrix.block(0, 0, width, width), *part_.stream);
    for (std::int64_t index = 0; index < width * width; ++index) {
      const double entry = corner[static_cast<std::size_t>(index)];
      const bool on_diagonal = index % (width + 1) == 0;
      squares[on_diagonal ? 0 : 1] += entry * entry / static_cast<double>(on_diagonal ? width : width * width);
    }
  }
  squares = grid.group().all_reduce(squares, mpi::Reduction::kSum);
  upper_scale_ = scale_for(std::sqrt(squares[1]));
  lower_scale_ = scale_for(std::sqrt(squares[1] / squares[0]));
}

void Factorisation::make_lower_panel(std::int64_t step, const mpi::ProcessGrid& grid) {
  device::Stream& stream = *panel_stream_;
  Panels& panels = panels_of(step);
  const std::int64_t width = part_.rows.length_of(step);
  const bool in_row = part_.rows.owns(step);
  const bool in_column = part_.columns.owns(step);
  const Matrix below = part_.blocks(step + 1, steps_, step, step + 1);
  panels.diagonal = panels.diagonal_memory.span().matrix(width, width, Order::kColumnMajor);
  // Eight-bit products take only operands that run along K.
  const Order order = element_bytes(precision_.types.input) == 1 ? Order::kRowMajor : Order::kColumnMajor;
  panels.lower = panels.lower_memory.span().matrix(below.rows, width, order);

  broadcasting_.time(stream, [&] {
    for (Parcel* parcel : {&panels.diagonal_down, &panels.diagonal_across, &panels.lower_across}) parcel->release();
  });
  if (in_row && in_column) {
    making_panels_.time(stream, [&] {
      const Matrix corner = part_.blocks(step, step + 1, step, step + 1);
      part_.device.factor_lu(corner, stream);
      part_.device.launch(device::Convert{corner, panels.diagonal}, stream);
    });
  }
  if (step + 1 == steps_) return;

  broadcasting_.time(stream, [&] {
    const device::Span diagonal = elements_of(panels.diagonal);
    if (in_column) panels.diagonal_down.send(grid.along_column(), diagonal, part_.rows.owner_of(step), stream);
    if (in_row) panels.diagonal_across.send(grid.along_row(), diagonal, part_.columns.owner_of(step), stream);
    panels.diagonal_down.receive();
  });
  if (in_column && below.rows > 0) {
    making_panels_.time(stream, [&] {
      solve_panel({.a = panels.diagonal, .b = below, .side = Side::kRight, .triangle = Triangle::kUpper});
      part_.device.launch(device::Convert{below, panels.lower, lower_scale_}, stream);
    });
  }
  broadcasting_.time(stream, [&] {
    panels.lower_across.send(grid.along_row(), elements_of(panels.lower), part_.columns.owner_of(step), stream);
  });
}

void Factorisation::make_upper_panel(std::int64_t step, const mpi::ProcessGrid& grid) {
  if (step + 1 == steps_) return;
  device::Stream& stream = *panel_stream_;
  Panels& panels = panels_of(step);
  const Matrix beside = part_.blocks(step, step + 1, step + 1, steps_);
  panels.upper = copies_upper_
                     ? panels.upper_memory.span().matrix(panels.diagonal.rows, beside.columns, Order::kColumnMajor)
                     : beside;
  broadcasting_.time(stream, [&] {
    panels.upper_down.release();
    panels.diagonal_across.receive();
  });
  if (part_.rows.owns(step) && beside.columns > 0) {
    making_panels_.time(stream, [&] {
      solve_panel({.a = panels.diagonal, .b = beside, .triangle = Triangle::kLower, .unit_diagonal = true});
      if (copies_upper_) part_.device.launch(device::Convert{beside, panels.upper, upper_scale_}, stream);
    });
  }
  broadcasting_.time(stream, [&] {
    panels.upper_down.send(grid.along_column(), elements_of(panels.upper), part_.rows.owner_of(step), stream);
  });
}

// In true FP32 the panels would take a GPU about as long as all the updates. Halving puts most of that work into GEMM.
void Factorisation::solve_panel(const device::TriangularSolve& solve) {
  if (!solves_in_tf32_ || solve.a.rows <= kSmallestSolveSplit) {
    return part_.device.solve_triangular(solve, *panel_stream_);
  }
  // Either side comes to a lower triangle on the left, once transposed.
  const bool is_left = solve.side == Side::kLeft;
  const Matrix a = is_left ? solve.a : solve.a.transposed();
  const Matrix b = is_left ? solve.b : solve.b.transposed();
  const std::int64_t half = a.rows / 2 / kAlignment * kAlignment;
  const std::int64_t rest = a.rows - half;
  const Matrix top = b.block(0, 0, half, b.columns);
  const Matrix bottom = b.block(half, 0, rest, b.columns);
  solve_panel({.a = a.block(0, 0, half, half), .b = top, .unit_diagonal = solve.unit_diagonal});
  part_.multiply({.a = a.block(half, 0, rest, half), .b = top, .c = bottom, .alpha = -1, .beta = 1, .tf32 = true},
                 *panel_stream_);
  solve_panel({.a = a.block(half, half, rest, rest), .b = bottom, .unit_diagonal = solve.unit_diagonal});
}

void Factorisation::update(std::int64_t step, std::int64_t first_row, std::int64_t end_row, std::int64_t first_column,
                           std::int64_t end_column, device::Stream& stream) {
  const Panels& panels = panels_of(step);
  const Matrix target = part_.blocks(first_row, end_row, first_column, end_column);
  const Matrix passed = part_.blocks(step + 1, first_row, step + 1, first_column);
  updating_.time(stream, [&] {
    part_.multiply({.a = panels.lower.block(passed.rows, 0, target.rows, panels.lower.columns),
                    .b = panels.upper.block(0, passed.columns, panels.upper.rows, target.columns),
                    .c = target,
                    .alpha = -1 / (lower_scale_ * upper_scale_),
                    .beta = 1,
                    .tf32 = precision_.types.tf32},
                   stream);
  });
}

void Factorisation::order(device::Stream& earlier, device::Stream& later) {
  earlier.record(*reached_);
  later.wait(*reached_);
}

}  // namespace shakedown::bench::hpl
