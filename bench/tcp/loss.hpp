#pragma once

#include <vector>

#include "bench/pairs/network.hpp"

namespace shakedown::bench::tcp {

/// Warnings of the nodes and pairs that lose packets, or a skip when no pair's loss is known.
std::vector<Finding> loss_findings(const pairs::Network& network, const std::vector<analysis::Reading>& shares_lost);

}  // namespace shakedown::bench::tcp
