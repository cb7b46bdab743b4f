#pragma once

#include <array>

#include "bench/hpl-mxp/local_part.hpp"
#include "bench/hpl-mxp/stopwatch.hpp"

namespace shakedown::bench::hpl {

/// How long one rank's device was at each kind of work. On a GPU they overlap.
struct FactorTimes {
  double update_s = 0;
  double panel_s = 0;
  double broadcast_s = 0;
};

/// A right-looking LU without pivoting. Step k factors block (k, k), solves for the panels of L below it and of U
/// beside it, sends those along the grid's rows and columns, and subtracts their product from the rest. The panels of
/// step k + 1 are made and sent first, so that they travel while the rest is updated.
class Factorisation {
 public:
  /// It waits for no other rank.
  explicit Factorisation(const LocalPart& part);

  /// Overwrites the matrix with L and U. All ranks call it together, and it waits for the device only at its ends.
  FactorTimes run(const mpi::ProcessGrid& grid);

 private:
  /// A buffer whose contents go from one rank to the others of a row or a column.
  struct Parcel {
    void send(mpi::Communicator& to, device::Span contents, int root, device::Stream& stream);
    /// The sender need not wait to read it.
    void receive();
    /// Before it is filled again.
    void release();

    mpi::Communicator::Finish finish;
    bool is_sender = false;
  };

  /// What one step's update needs. Two sets take turns.
  struct Panels {
    device::Buffer diagonal_memory;
    device::Buffer lower_memory;
    device::Buffer upper_memory;
    device::Matrix diagonal;
    device::Matrix lower;
    device::Matrix upper;
    Parcel diagonal_down;
    Parcel diagonal_across;
    Parcel lower_across;
    Parcel upper_down;
  };

  Panels& panels_of(std::int64_t step) { return panels_.at(static_cast<std::size_t>(step % 2)); }
  void choose_scales(const mpi::ProcessGrid& grid);
  void make_lower_panel(std::int64_t step, const mpi::ProcessGrid& grid);
  void make_upper_panel(std::int64_t step, const mpi::ProcessGrid& grid);
  void solve_panel(const device::TriangularSolve& solve);
  void update(std::int64_t step, std::int64_t first_row, std::int64_t end_row, std::int64_t first_column,
              std::int64_t end_column, device::Stream& stream);
  void order(device::Stream& earlier, device::Stream& later);

  const LocalPart& part_;
  const Precision& precision_;
  const std::int64_t steps_;
  /// With one row of ranks and no rounding, the update reads U where it is.
  const bool copies_upper_;
  std::unique_ptr<device::Stream> panel_stream_;
  std::unique_ptr<device::Event> reached_;
  std::array<Panels, 2> panels_;
  double lower_scale_ = 1;
  double upper_scale_ = 1;
  bool solves_in_tf32_;
  Stopwatch updating_;
  Stopwatch making_panels_;
  Stopwatch broadcasting_;
};

}  // namespace shakedown::bench::hpl
