#pragma once

#include <cstddef>
#include <vector>

#include "analysis/pairs/fabric.hpp"

// What a scan's delays and losses show. Lower is better in these readings, and nothing is retested.
namespace shakedown::analysis {

struct LatePort {
  std::size_t node = 0;
  std::size_t rail = 0;
  /// With its quickest partner; and the median of that over the rail's ports.
  double delay_s = 0;
  double typical_s = 0;
};

/// The ports that take three times as long as is typical, even with their quickest partner.
std::vector<LatePort> late_ports(const Fabric& fabric, const std::vector<Reading>& delays_s);

struct Losses {
  /// Nodes that lose packets with several partners, each with its mean share lost.
  std::vector<std::pair<std::size_t, double>> nodes;
  /// Lossy pairs that none of those explains, worst first.
  std::vector<Reading> pairs;
};

Losses locate_losses(std::size_t nodes, std::vector<Reading> shares_lost);

}  // namespace shakedown::analysis
