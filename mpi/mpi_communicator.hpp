#pragma once

#include <cstdint>
#include <limits>
#include <memory>

#include "mpi/communicator.hpp"

namespace shakedown::mpi {

/// MPI's own collectives on host memory. Each is done by the time its call returns.
/// MPI counts in `int`, so calls on more than `max_count` elements are restated; tests lower it to reach that code.
std::unique_ptr<Communicator> connect_over_mpi(const Group& group,
                                               std::int64_t max_count = std::numeric_limits<int>::max());

}  // namespace shakedown::mpi
