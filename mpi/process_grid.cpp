#include "mpi/process_grid.hpp"

#include <algorithm>
#include <stdexcept>
#include <thread>

namespace shakedown::mpi {

GridShape squarest_grid(int ranks) {
  GridShape shape{1, ranks};
  for (int rows = 2; rows * rows <= ranks; ++rows) {
    if (ranks % rows == 0) shape = {rows, ranks / rows};
  }
  return shape;
}

std::int64_t CyclicAxis::length_of(std::int64_t block_index) const {
  return std::min(block, length - block_index * block);
}

std::int64_t CyclicAxis::local_before(std::int64_t global_index) const {
  const std::int64_t end = std::min(global_index, length);
  const std::int64_t round = block * owners;
  return end / round * block + std::clamp<std::int64_t>(end % round - own * block, 0, block);
}

std::int64_t CyclicAxis::global_index(std::int64_t local_index) const {
  return (local_index / block * owners + own) * block + local_index % block;
}

ProcessGrid::ProcessGrid(const Group& group, device::Device& device, GridShape shape) : group_(group) {
  if (shape.ranks() != group.size()) throw std::invalid_argument("a process grid needs exactly its group's ranks");
  along_row_ = connect(group.split(group.rank() / shape.columns), device);
  along_column_ = connect(group.split(group.rank() % shape.columns), device);
}

void ProcessGrid::wait(device::Stream& stream) const {
  for (bool done = false; !done;) {
    // Both are asked each time, since an error in either would leave the stream waiting for ever.
    done = along_row_->is_done(stream);
    done = along_column_->is_done(stream) && done;
    if (!done) std::this_thread::yield();
  }
}

void ProcessGrid::abort() const {
  along_row_->abort();
  along_column_->abort();
}

}  // namespace shakedown::mpi
