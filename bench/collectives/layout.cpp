#include "bench/collectives/layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

namespace shakedown::bench::collectives {
namespace {

using Places = std::vector<Place>;
/// A number for each rank.
using Numbers = std::vector<std::size_t>;

/// For each rank, the number of its key, in the order of first appearance, and how many before it had that key.
struct Numbering {
  Numbering(const Places& places, const std::function<std::string(const Place&)>& key) {
    std::map<std::string, std::pair<std::size_t, std::size_t>> seen;
    for (const Place& place : places) {
      auto& [number, count] = seen.try_emplace(key(place), seen.size(), 0).first->second;
      of_key.push_back(number);
      within_key.push_back(count++);
    }
    keys = seen.size();
  }

  Numbers of_key;
  Numbers within_key;
  std::size_t keys = 0;
};

std::string domain_of(const Place& place) { return place.domain.empty() ? "node " + place.node : place.domain; }

GroupShape shape_of(std::vector<int> ranks, Nvlink nvlink, const Places& places) {
  GroupShape shape{.ranks = std::move(ranks)};
  std::set<std::string> nodes;
  std::map<std::string, int> ranks_by_domain;
  for (const int rank : shape.ranks) {
    const Place& place = places[static_cast<std::size_t>(rank)];
    if (nodes.insert(place.node).second) shape.nodes.push_back(place.node);
    const std::string reach = nvlink == Nvlink::kOn ? domain_of(place) : place.node;
    ++ranks_by_domain[nvlink == Nvlink::kOff ? std::to_string(rank) : reach];
  }
  shape.domains = static_cast<int>(ranks_by_domain.size());
  shape.domain_ranks =
      std::ranges::min_element(ranks_by_domain, {}, [](const auto& entry) { return entry.second; })->second;
  return shape;
}

/// Ranks with a number of `count` or more stand by.
Stage grouped(const Numbers& group_of_rank, std::size_t count, Nvlink nvlink, const Places& places) {
  std::map<std::size_t, std::vector<int>> members;
  for (std::size_t rank = 0; rank < places.size(); ++rank) {
    if (group_of_rank[rank] < count) members[group_of_rank[rank]].push_back(static_cast<int>(rank));
  }
  Stage stage;
  for (auto& entry : members) stage.push_back(shape_of(std::move(entry.second), nvlink, places));
  return stage;
}

Stage numbered(Stage stage, std::string_view noun) {
  for (std::size_t index = 0; index < stage.size(); ++index) stage[index].component = fmt::format("{} {}", noun, index);
  return stage;
}

/// Neighbours go together, since Slurm gives ranks in the order of its topology.
std::vector<Stage> doubling(const Numbering& nodes, Nvlink nvlink, const Places& places) {
  const bool by_ranks = nodes.keys == 1;
  const Numbers& units = by_ranks ? nodes.within_key : nodes.of_key;
  const std::size_t count = by_ranks ? places.size() : nodes.keys;
  std::vector<Stage> stages;
  for (std::size_t size = 1; size < count; size *= 2) {
    Numbers blocks = units;
    for (std::size_t& block : blocks) block /= size;
    Stage stage = grouped(blocks, count / size, nvlink, places);
    std::erase_if(stage, [](const GroupShape& group) { return group.ranks.size() < 2; });
    for (GroupShape& group : stage) {
      if (by_ranks) group.component = "ranks " + rank_list(group.ranks);
    }
    if (!stage.empty()) stages.push_back(std::move(stage));
  }
  stages.push_back(grouped(Numbers(places.size(), 0), 1, nvlink, places));
  return stages;
}

}  // namespace

Nvlink nvlink_for(Scope scope, Nvlink asked) {
  return (scope == Scope::kRail || scope == Scope::kCrossDomain) && asked == Nvlink::kOn ? Nvlink::kWithinNodes : asked;
}

std::vector<Stage> stages_for(Scope scope, Nvlink nvlink, const Places& places) {
  nvlink = nvlink_for(scope, nvlink);
  const Numbering nodes(places, &Place::node);
  const Numbering domains(places, domain_of);
  const auto by = [&](const Numbers& numbers) { return grouped(numbers, places.size(), nvlink, places); };
  switch (scope) {
    case Scope::kNode:
      return {by(nodes.of_key)};
    case Scope::kRail:
      return {numbered(by(nodes.within_key), "rail")};
    case Scope::kCrossDomain:
      return {numbered(by(domains.within_key), "position")};
    case Scope::kDomain: {
      Stage stage = by(domains.of_key);
      for (GroupShape& group : stage) {
        if (group.nodes.size() > 1)
          group.component = "nvlink " + places[static_cast<std::size_t>(group.ranks[0])].domain;
      }
      return {stage};
    }
    case Scope::kDoubling:
      return doubling(nodes, nvlink, places);
    case Scope::kCluster:
      break;
  }
  return {by(Numbers(places.size(), 0))};
}

std::string rank_list(const std::vector<int>& rising_ranks) {
  Strings runs;
  for (std::size_t first = 0, last = 0; first < rising_ranks.size(); first = ++last) {
    while (last + 1 < rising_ranks.size() && rising_ranks[last + 1] == rising_ranks[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(rising_ranks[first])
                                 : fmt::format("{}-{}", rising_ranks[first], rising_ranks[last]));
  }
  return join(runs, ",");
}

}  // namespace shakedown::bench::collectives
