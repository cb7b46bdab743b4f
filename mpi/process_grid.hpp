#pragma once

#include <cstdint>
#include <memory>

#include "mpi/communicator.hpp"

namespace shakedown::mpi {

struct GridShape {
  int rows = 1;
  int columns = 1;

  [[nodiscard]] int ranks() const { return rows * columns; }
  bool operator==(const GridShape&) const = default;
};

/// The nearest to a square, with no more rows than columns.
GridShape squarest_grid(int ranks);

/// The rows or the columns of a matrix, dealt out in blocks to `owners` in turn, as one of them sees it.
struct CyclicAxis {
  std::int64_t length = 0;
  std::int64_t block = 1;
  int owners = 1;
  int own = 0;

  [[nodiscard]] std::int64_t blocks() const { return (length + block - 1) / block; }
  /// Only the last can be short.
  [[nodiscard]] std::int64_t length_of(std::int64_t block_index) const;
  [[nodiscard]] int owner_of(std::int64_t block_index) const { return static_cast<int>(block_index % owners); }
  [[nodiscard]] bool owns(std::int64_t block_index) const { return owner_of(block_index) == own; }
  /// How many of this owner's indices come before that global one.
  [[nodiscard]] std::int64_t local_before(std::int64_t global_index) const;
  [[nodiscard]] std::int64_t local_before_block(std::int64_t block_index) const {
    return local_before(block_index * block);
  }
  [[nodiscard]] std::int64_t local_length() const { return local_before(length); }
  [[nodiscard]] std::int64_t global_index(std::int64_t local_index) const;
};

/// A group's ranks, laid out row by row. Every rank of the group makes it together.
class ProcessGrid {
 public:
  /// Throws std::invalid_argument unless the shape has the group's size.
  ProcessGrid(const Group& group, device::Device& device, GridShape shape);

  [[nodiscard]] const Group& group() const { return group_; }
  /// The ranks of this rank's row, ranked by their column; and the reverse.
  [[nodiscard]] Communicator& along_row() const { return *along_row_; }
  [[nodiscard]] Communicator& along_column() const { return *along_column_; }

  /// Waits for a stream that may hold the work of either communicator.
  void wait(device::Stream& stream) const;
  void abort() const;

 private:
  Group group_;
  std::unique_ptr<Communicator> along_row_;
  std::unique_ptr<Communicator> along_column_;
};

}  // namespace shakedown::mpi
