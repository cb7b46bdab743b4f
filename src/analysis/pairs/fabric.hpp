#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "core/text.hpp"

// A network as a pair scan sees it. Nodes, rails and leaves are numbered from 0.
namespace shakedown::analysis {

using Indices = std::vector<std::size_t>;

/// The switches above `node`, from the top down, in a SLURM_TOPOLOGY_ADDR such as "spine.leaf1.n1". None when the
/// address is another node's, as when mpirun has passed on its own.
Strings switches_above(const std::string& node, std::string_view topology_address);

/// Which nodes share which switches. Those of which nothing is known share one nameless leaf.
class SwitchTree {
 public:
  explicit SwitchTree(const std::vector<Strings>& switches_by_node);

  [[nodiscard]] std::size_t nodes() const { return leaf_by_node_.size(); }
  /// Leaves under the same switch have neighbouring numbers.
  [[nodiscard]] std::size_t leaves() const { return paths_.size(); }
  [[nodiscard]] std::size_t leaf_of(std::size_t node) const { return leaf_by_node_[node]; }
  [[nodiscard]] std::string leaf_name(std::size_t leaf) const {
    return paths_[leaf].empty() ? "" : paths_[leaf].back();
  }
  /// The tiers that traffic climbs above the leaves: 0 within one. It is less than `tiers()`.
  [[nodiscard]] std::size_t distance(std::size_t from, std::size_t to) const {
    return distances_[leaf_of(from) * leaves() + leaf_of(to)];
  }
  [[nodiscard]] std::size_t tiers() const { return tiers_; }
  /// `nodes`, by leaf. A leaf may have none.
  [[nodiscard]] std::vector<Indices> by_leaf(const Indices& nodes) const;

 private:
  std::vector<Strings> paths_;
  Indices leaf_by_node_;
  std::vector<unsigned char> distances_;
  std::size_t tiers_ = 1;
};

struct Rail {
  /// Those with a port on it that can be used.
  Indices nodes;
  /// What one pair should reach when it runs alone. 0 when that is unknown.
  double expected = 0;
};

struct Fabric {
  SwitchTree tree;
  std::vector<Rail> rails;
};

/// One transfer. The data goes from `from` to `to`.
struct Probe {
  std::size_t from = 0;
  std::size_t to = 0;
  std::size_t rail = 0;
  auto operator<=>(const Probe&) const = default;
};

/// Probes that run at the same time. No port is in two of them.
using Round = std::vector<Probe>;

struct Reading {
  Probe probe;
  double value = 0;
};

}  // namespace shakedown::analysis
