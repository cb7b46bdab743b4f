#include "analysis/pairs/schedule.hpp"

#include <algorithm>
#include <numeric>
#include <set>

namespace shakedown::analysis {
namespace {

constexpr std::size_t kFewEnoughToAllMeet = 8;

std::size_t round_robin_turns(std::size_t members) { return members < 2 ? 0 : members - 1 + members % 2; }

// The circle method: all but one sit in a ring and face each other, and the odd one out meets the last member, if any.
Pairing round_robin(const Indices& members, std::size_t turn) {
  const std::size_t ring = round_robin_turns(members.size());
  Pairing pairs;
  if (turn >= ring) return pairs;
  if (ring < members.size()) pairs.emplace_back(members[turn], members.back());
  for (std::size_t step = 1; 2 * step < ring; ++step) {
    pairs.emplace_back(members[(turn + step) % ring], members[(turn + ring - step) % ring]);
  }
  return pairs;
}

// Pairs members that are 1, 2, 4... places apart. Near ones come first because, where Slurm has no topology,
// neighbours by name are the likeliest to share a switch.
std::vector<Pairing> at_doubling_distances(Indices members) {
  std::vector<Pairing> pairings;
  if (members.size() <= kFewEnoughToAllMeet) {
    for (std::size_t turn = 0; turn < round_robin_turns(members.size()); ++turn)
      pairings.push_back(round_robin(members, turn));
    return pairings;
  }
  for (std::size_t stride = 1; stride < members.size(); stride *= 2) {
    Pairing pairs;
    Indices rest;
    for (std::size_t place = 0; place < members.size(); ++place) {
      if ((place & stride) != 0) continue;
      if (place + stride < members.size()) {
        pairs.emplace_back(members[place], members[place + stride]);
      } else {
        rest.push_back(members[place]);
      }
    }
    for (const auto& pair : round_robin(rest, 0)) pairs.push_back(pair);
    pairings.push_back(std::move(pairs));
    // So that it is not always the same member that is left over.
    std::rotate(members.begin(), members.begin() + 1, members.end());
  }
  return pairings;
}

std::vector<Pairing> quick_pairings(const SwitchTree& tree, const Indices& nodes) {
  if (nodes.size() <= kFewEnoughToAllMeet) return at_doubling_distances(nodes);
  std::vector<Indices> leaves = tree.by_leaf(nodes);
  std::erase(leaves, Indices{});
  std::vector<Pairing> pairings;
  for (const Indices& leaf : leaves) {
    const std::vector<Pairing> within = at_doubling_distances(leaf);
    pairings.resize(std::max(pairings.size(), within.size()));
    for (std::size_t turn = 0; turn < within.size(); ++turn)
      pairings[turn].insert(pairings[turn].end(), within[turn].begin(), within[turn].end());
  }

  Indices leaf_numbers(leaves.size());
  std::iota(leaf_numbers.begin(), leaf_numbers.end(), 0);
  std::size_t turn = 0;
  for (const Pairing& leaf_pairs : at_doubling_distances(leaf_numbers)) {
    Pairing& pairs = pairings.emplace_back();
    for (const auto& [one, other] : leaf_pairs) {
      const Indices& left = leaves[one];
      const Indices& right = leaves[other];
      const std::size_t count = std::min(left.size(), right.size());
      for (std::size_t place = turn * count; place < (turn + 1) * count; ++place)
        pairs.emplace_back(left[place % left.size()], right[(place + turn) % right.size()]);
    }
    ++turn;
  }
  return pairings;
}

}  // namespace

Schedule::Schedule(const Fabric& fabric, ScanKind kind) : fabric_(fabric), kind_(kind) {
  for (const Rail& rail : fabric.rails) {
    if (kind == ScanKind::kQuick) quick_by_rail_.push_back(quick_pairings(fabric.tree, rail.nodes));
    const std::size_t turns =
        kind == ScanKind::kQuick ? quick_by_rail_.back().size() : round_robin_turns(rail.nodes.size());
    rounds_ = std::max(rounds_, 2 * turns);
  }
}

Round Schedule::round(std::size_t index) const {
  const std::size_t turn = index / 2;
  Round probes;
  for (std::size_t rail = 0; rail < fabric_.rails.size(); ++rail) {
    if (kind_ == ScanKind::kQuick && turn >= quick_by_rail_[rail].size()) continue;
    const Pairing pairs =
        kind_ == ScanKind::kQuick ? quick_by_rail_[rail][turn] : round_robin(fabric_.rails[rail].nodes, turn);
    for (const auto& [one, other] : pairs)
      probes.push_back(index % 2 == 0 ? Probe{one, other, rail} : Probe{other, one, rail});
  }
  return probes;
}

std::vector<Indices> without_contention(const SwitchTree& tree, const std::vector<Probe>& probes) {
  std::vector<Indices> rounds;
  std::vector<std::set<std::pair<std::size_t, std::size_t>>> busy_leaves;
  for (std::size_t index = 0; index < probes.size(); ++index) {
    const std::pair from(tree.leaf_of(probes[index].from), probes[index].rail);
    const std::pair to(tree.leaf_of(probes[index].to), probes[index].rail);
    std::size_t round = 0;
    while (round < rounds.size() && (busy_leaves[round].contains(from) || busy_leaves[round].contains(to))) ++round;
    rounds.resize(std::max(rounds.size(), round + 1));
    busy_leaves.resize(rounds.size());
    rounds[round].push_back(index);
    busy_leaves[round].insert({from, to});
  }
  return rounds;
}

}  // namespace shakedown::analysis
