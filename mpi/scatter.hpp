#pragma once

#include <string>

#include "mpi/world.hpp"

namespace shakedown::mpi {

/// This rank's one of rank 0's `texts`. The other ranks give none, and sleep until rank 0 has come.
std::string scatter(const Group& group, const Strings& texts);

}  // namespace shakedown::mpi
