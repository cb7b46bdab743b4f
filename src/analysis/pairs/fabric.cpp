#include "analysis/pairs/fabric.hpp"

#include <algorithm>
#include <set>

namespace shakedown::analysis {

Strings switches_above(const std::string& node, std::string_view topology_address) {
  if (!topology_address.ends_with('.' + node)) return {};
  topology_address.remove_suffix(node.size() + 1);
  Strings switches = split(topology_address, '.');
  // Slurm leaves a tier empty where the node has no switch in it.
  std::erase(switches, "");
  return switches;
}

SwitchTree::SwitchTree(const std::vector<Strings>& switches_by_node) {
  const std::set<Strings> paths(switches_by_node.begin(), switches_by_node.end());
  paths_.assign(paths.begin(), paths.end());
  for (const Strings& path : switches_by_node) {
    leaf_by_node_.push_back(static_cast<std::size_t>(std::ranges::lower_bound(paths_, path) - paths_.begin()));
  }
  for (const Strings& from : paths_) {
    for (const Strings& to : paths_) {
      const auto parting = std::ranges::mismatch(from, to);
      const auto climbed = static_cast<unsigned char>(std::max(from.end() - parting.in1, to.end() - parting.in2));
      distances_.push_back(climbed);
      tiers_ = std::max(tiers_, climbed + std::size_t{1});
    }
  }
}

std::vector<Indices> SwitchTree::by_leaf(const Indices& nodes) const {
  std::vector<Indices> groups(leaves());
  for (const std::size_t node : nodes) groups[leaf_of(node)].push_back(node);
  return groups;
}

}  // namespace shakedown::analysis
