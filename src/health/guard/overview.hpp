#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "health/guard/state.hpp"

// What `shakedown health` prints. All of it is pure.
namespace shakedown::health {

/// What a login node can learn about one node.
struct NodeReport {
  std::string node;
  /// As sinfo words them. Empty when Slurm did not list the node.
  std::string slurm_state;
  std::string slurm_reason;
  std::optional<HealthState> state;
  /// Why there is no state.
  std::string unknown;
};

struct Assessment {
  /// "healthy", "suspect", "faulty", "recovering", "stale" or "unknown". Only the first is good news.
  std::string health;
  std::string why;
};

Assessment assess(const NodeReport& report, double now_unix_s);

/// A row for each node, and then the incidents that matter.
std::string overview_text(const std::vector<NodeReport>& reports, double now_unix_s);
/// One node's incidents, checks, repairs and journal.
std::string node_text(const NodeReport& report, double now_unix_s);
std::string overview_json(const std::vector<NodeReport>& reports, double now_unix_s);

}  // namespace shakedown::health
