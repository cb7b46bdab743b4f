#pragma once

#include <cstdint>

#include "tests/standins/cuda/collectives.hpp"

// What NCCL logs of the paths that it chooses, from the variables that steer it. The data moves the same way always.
namespace shakedown::standin {

/// From SHAKEDOWN_SIMULATED_NVLINK_DOMAIN. 0 when NVLink ends within the node.
std::uint64_t own_nvlink_domain();

void log_start();
/// As in NCCL, a communicator connects to its neighbours at its first operation.
void log_connections(ncclComm& communicator);

}  // namespace shakedown::standin
