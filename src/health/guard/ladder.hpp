#pragma once

#include <optional>
#include <string>
#include <vector>

#include "health/guard/settings.hpp"
#include "health/guard/state.hpp"

// Which repair comes next, and what the repairs so far have settled. All of it is pure.
namespace shakedown::health {

/// The latest repair of the present outage, or null.
const Repair* latest_repair(const HealthState& state);
Repair* latest_repair(HealthState& state);

/// When the node was repaired, if the repairs of this outage are over and are enough for every open incident.
std::optional<double> repaired_unix_s(const HealthState& state, const Settings& settings);

/// What the node would still need if it passed its verification now.
Needs unsettled_needs(const HealthState& state, const Settings& settings);

struct NextRepair {
  std::optional<Remedy> step;
  /// Why there is none.
  std::string obstacle;
};

/// The mildest step that can clear `needs`, was not yet tried in this outage, and is within its budget.
NextRepair next_repair(const HealthState& state, const Needs& needs, const Settings& settings, double now_unix_s);

/// "reset GPU 0000:3b:00", "reboot", "replace the node".
std::string describe_step(Remedy step, const Strings& gpus);

/// The NVLink domain that the node shares with others, as in an NVL72 rack. Empty when it has none.
std::string shared_nvlink_domain(const std::vector<GpuState>& gpus);

/// The spares that can stand in for the node: in service, lately checked, and in the node's NVLink domain.
NodeSet fitting_spares(const HealthState& state, const std::vector<HealthState>& spares, double now_unix_s);

}  // namespace shakedown::health
