#pragma once

#include <string>
#include <vector>

#include "core/hostlist.hpp"
#include "health/checks/store.hpp"

// Inventories for a terminal.
namespace shakedown::health {

/// Every part of one node, and its drift.
std::string inventory_text(const InventoryRecord& record);

/// A line for each node, then each node's drift, and where nodes of one model differ from most of their like.
std::string cluster_text(const std::vector<InventoryRecord>& records, const NodeSet& unpublished, double now_unix_s);

/// A line for each change.
std::string drift_text(const InventoryRecord& record);

}  // namespace shakedown::health
