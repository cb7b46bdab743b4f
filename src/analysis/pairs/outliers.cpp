#include "analysis/pairs/outliers.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/statistics.hpp"

namespace shakedown::analysis {
namespace {

constexpr double kLateFactor = 3;
constexpr double kLossOfANode = 0.005;
constexpr double kLossOfAPair = 0.02;

struct NodeLoss {
  double sum = 0;
  std::size_t readings = 0;
  std::set<std::size_t> lossy_partners;

  [[nodiscard]] double mean() const { return readings == 0 ? 0 : sum / static_cast<double>(readings); }
  /// 0 unless the loss follows the node from partner to partner.
  [[nodiscard]] double own_share() const {
    return lossy_partners.size() > 1 && 3 * lossy_partners.size() > readings / 2 ? mean() : 0;
  }
};

}  // namespace

std::vector<LatePort> late_ports(const Fabric& fabric, const std::vector<Reading>& delays_s) {
  // By rail, and by how far the port's nearest partner was: one that is alone under its leaf has only far ones.
  using Best = std::pair<std::size_t, double>;
  std::map<std::pair<std::size_t, std::size_t>, Best> best_by_port;
  for (const Reading& reading : delays_s) {
    const Probe& probe = reading.probe;
    const Best candidate{fabric.tree.distance(probe.from, probe.to), reading.value};
    for (const std::size_t node : {probe.from, probe.to}) {
      Best& best = best_by_port.emplace(std::pair(node, probe.rail), candidate).first->second;
      best = std::min(best, candidate);
    }
  }
  std::map<std::pair<std::size_t, std::size_t>, std::vector<LatePort>> peers;
  for (const auto& [port, best] : best_by_port)
    peers[{port.second, best.first}].push_back({.node = port.first, .rail = port.second, .delay_s = best.second});

  std::vector<LatePort> late;
  for (const auto& entry : peers) {
    std::vector<double> delays;
    for (const LatePort& port : entry.second) delays.push_back(port.delay_s);
    const double typical_s = median(delays);
    for (LatePort port : entry.second) {
      port.typical_s = typical_s;
      if (port.delay_s > kLateFactor * typical_s) late.push_back(port);
    }
  }
  return late;
}

Losses locate_losses(std::size_t nodes, std::vector<Reading> shares_lost) {
  std::vector<NodeLoss> by_node(nodes);
  std::vector<std::vector<const Reading*>> readings_by_node(nodes);
  for (const Reading& reading : shares_lost) {
    for (const auto& [node, partner] :
         {std::pair(reading.probe.from, reading.probe.to), std::pair(reading.probe.to, reading.probe.from)}) {
      readings_by_node[node].push_back(&reading);
      by_node[node].sum += reading.value;
      ++by_node[node].readings;
      if (reading.value > 0) by_node[node].lossy_partners.insert(partner);
    }
  }

  // The worst node is named first, and its pairs then no longer count against its partners.
  Losses losses;
  std::set<std::size_t> named;
  while (!by_node.empty()) {
    const auto worst = std::ranges::max_element(by_node, {}, &NodeLoss::own_share);
    if (worst->own_share() < kLossOfANode) break;
    const auto node = static_cast<std::size_t>(worst - by_node.begin());
    losses.nodes.emplace_back(node, worst->mean());
    named.insert(node);
    *worst = {};
    for (const Reading* reading : readings_by_node[node]) {
      const std::size_t partner = reading->probe.from == node ? reading->probe.to : reading->probe.from;
      if (named.contains(partner)) continue;
      by_node[partner].sum -= reading->value;
      --by_node[partner].readings;
      by_node[partner].lossy_partners.erase(node);
    }
  }
  std::erase_if(shares_lost, [&](const Reading& reading) {
    return reading.value < kLossOfAPair || named.contains(reading.probe.from) || named.contains(reading.probe.to);
  });
  std::ranges::stable_sort(shares_lost, std::greater{}, &Reading::value);
  losses.pairs = std::move(shares_lost);
  return losses;
}

}  // namespace shakedown::analysis
