#pragma once

#include <mpi.h>

#include "mpi/world.hpp"

// For the sources in this folder only: it brings mpi.h.
namespace shakedown::mpi {

[[noreturn]] void throw_mpi_error(int code, const char* call);

/// Throws RunError naming the call, unless it succeeded.
inline void check(int code, const char* call) {
  if (code != MPI_SUCCESS) throw_mpi_error(code, call);
}

/// False before MPI starts and after it ends, when its objects can no longer be freed.
bool is_running();

/// Owns a communicator, whose calls return their errors.
class Handle {
 public:
  explicit Handle(MPI_Comm communicator);
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle();

  [[nodiscard]] MPI_Comm get() const { return communicator_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  /// The caller owns the result.
  [[nodiscard]] MPI_Comm split(int colour, int key) const;

 private:
  MPI_Comm communicator_;
  int rank_ = 0;
  int size_ = 0;
};

MPI_Op operation_for(Reduction reduction);

}  // namespace shakedown::mpi
