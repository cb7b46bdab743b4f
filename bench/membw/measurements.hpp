#pragma once

#include <vector>

#include "bench/harness/session.hpp"
#include "bench/membw/settings.hpp"

// Every rank calls each of these, also one whose `attempt` has already failed, and gets its own results.
namespace shakedown::bench::membw {

/// GEMV, or a copy within the device. All devices work at once.
Result measure_own_memory(const Session& session, const Trial& trial, Attempt attempt);

/// A node's devices take turns, since neighbours may share a PCIe switch and the host's memory.
Result measure_host_copies(const Session& session, const Trial& trial, Attempt attempt);

/// Between this device and each other of its node, one pair of a node at a time.
std::vector<Result> measure_peer_copies(const Session& session, const Trial& trial, Attempt attempt);

}  // namespace shakedown::bench::membw
