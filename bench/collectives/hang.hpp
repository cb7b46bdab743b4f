#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/collectives/layout.hpp"
#include "core/records.hpp"

// Whom a hang can be held against.
namespace shakedown::bench::collectives {

enum class Activity : std::uint8_t {
  kOwnWork,
  /// In a call that needs the rest of its group.
  kWithGroup,
  /// Done with its group, and waiting for the other groups.
  kWithWorld,
  /// It answered when the run began, and no longer does.
  kSilent,
  /// It never answered, so its silence means nothing.
  kUnreachable,
};

struct Answer {
  Activity activity = Activity::kUnreachable;
  /// Equal on the ranks of a group that are in the same call.
  std::int64_t group_calls = 0;
  /// For how long it has been at this activity.
  double stalled_s = 0;
  /// Its thread has not run for most of that time. MPI and NCCL spin while they wait, so it is stuck on something else.
  bool is_blocked = false;
};

struct Operation {
  std::string collective;
  /// Absent while the communicator is made.
  std::optional<std::uint64_t> bytes;
};

/// A finding for each group in which no rank has moved for `least_stall_s`. `answers` are by rank of the world.
std::vector<Finding> account_for_hang(const Operation& operation, const Stage& stage, const std::vector<Place>& places,
                                      const std::vector<Answer>& answers, double least_stall_s);

}  // namespace shakedown::bench::collectives
