#pragma once

#include <string>

#include "mpi/communicator.hpp"

// What the CUDA back end's module exports for NCCL. The program passes the id around, so the module needs no MPI.
extern "C" {

/// One rank calls this.
[[gnu::visibility("default")]] void shakedown_make_nccl_id(shakedown::device::Device& device, std::string& id);

/// Every rank calls this with that id. The caller owns the result.
[[gnu::visibility("default")]] shakedown::mpi::Communicator* shakedown_new_nccl_communicator(
    shakedown::device::Device& device, const std::string& id, int rank, int size);
}
