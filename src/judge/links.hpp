#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/units.hpp"
#include "judge/checks.hpp"

// What host_links.cpp and peer_links.cpp share.
namespace shakedown::judge {

/// A node and a component.
using Part = std::pair<std::string, std::string>;

struct HostLinks {
  Findings findings;
  /// The GPUs that were found slow, whose copies to other GPUs over the same link are then no news.
  std::set<Part> slow;
  /// The usual speed from the host, by the GPU's name.
  std::map<std::string, double> usual_by_device;
};

HostLinks check_host_links(const Evidence& evidence, std::vector<Series>& all_series);
Findings check_peer_links(const Evidence& evidence, const std::vector<StandingResult>& results, const HostLinks& host,
                          std::vector<Series>& all_series);

/// The lower median of `sorted` without one element that equals `value`, so that a single fast part accuses no other.
/// Absent when there is no other.
std::optional<double> usual_without(const std::vector<double>& sorted, double value);

inline std::string speed(double bytes_per_s) { return format_quantity(bytes_per_s, "B/s"); }

/// A value against two limits, either of which may be absent.
Status status_below(double value, std::optional<double> warn_below, std::optional<double> fail_below);

/// A reading that the plugin took of a GPU when the attempt began. Empty when there is none.
std::string driver_reading(const run::Attempt& attempt, const Part& gpu, const std::string& key);

}  // namespace shakedown::judge
