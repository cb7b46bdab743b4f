#pragma once

#include "mpi/communicator.hpp"

// For back ends: the checks that a Communicator's calls share. Each throws std::invalid_argument naming `call`.
namespace shakedown::mpi {

/// Requires one type and count. Says whether the call is in place.
bool check_alike(const char* call, device::Span send, device::Span receive);

/// Requires `whole` to be a chunk like `part` for each rank. Says whether the call is in place.
bool check_chunked(const char* call, device::Span part, device::Span whole, const Communicator& communicator);

/// Requires alike spans that divide among the ranks. Says whether the call is in place, if that is allowed.
bool check_all_to_all(device::Span send, device::Span receive, const Communicator& communicator);

void check_rank(const char* call, int rank, const Communicator& communicator);

}  // namespace shakedown::mpi
