#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/hostlist.hpp"
#include "health/checks/bmc.hpp"
#include "health/checks/inventory.hpp"
#include "hook/trusted_folder.hpp"

// Where inventories and baselines are kept.
//
//   SPOOL/checks/baseline.json               the node's baseline, which only its checks write
//   SPOOL/checks/accepted.json               one that was accepted on the node
//   RECORDS/inventory/NODE.json              the node's inventory, with its baseline for a node that loses its disk
//   RECORDS/inventory/NODE.accepted.json     one that was accepted from elsewhere
namespace shakedown::health {

struct InventoryRecord {
  std::string node;
  Inventory inventory;
  std::optional<Baseline> baseline;
  std::vector<Change> drift;
  std::vector<BmcSensor> sensors;
};

/// Makes SPOOL/checks/. Throws RunError.
hook::TrustedFolder open_checks_folder(const Path& spool_dir);

/// Of these, the one that outranks the other.
std::optional<Baseline> best_of(std::optional<Baseline> kept, std::optional<Baseline> other);

/// A damaged file counts as absent, and one with a newer schema throws InputError.
std::optional<Baseline> read_local_baseline(const hook::TrustedFolder& checks_folder);
void write_local_baseline(const hook::TrustedFolder& checks_folder, const Baseline& baseline);
void accept_locally(const hook::TrustedFolder& checks_folder, const Baseline& baseline);

// These touch the shared folder, and so can hang. They throw RunError when it cannot be used.

std::optional<Baseline> read_shared_baseline(const Path& records_dir, const std::string& node);
void publish_inventory(const Path& records_dir, const InventoryRecord& record);
void accept_for_node(const Path& records_dir, const std::string& node, const Baseline& baseline);
NodeSet nodes_with_inventory(const Path& records_dir);
/// With the baseline that the node will use from now on. Throws InputError for a damaged file.
std::optional<InventoryRecord> read_published_inventory(const Path& records_dir, const std::string& node,
                                                        const Strings& drift_ignore);

}  // namespace shakedown::health
