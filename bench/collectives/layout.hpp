#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/text.hpp"

// Which ranks communicate with which, for each scope.
namespace shakedown::bench::collectives {

enum class Scope : std::uint8_t { kCluster, kNode, kRail, kDomain, kCrossDomain, kDoubling };

struct ScopeName {
  std::string_view name;
  Scope scope;
};

/// In the order of Scope.
inline constexpr std::array<ScopeName, 6> kScopes{{{"cluster", Scope::kCluster},
                                                   {"node", Scope::kNode},
                                                   {"rail", Scope::kRail},
                                                   {"domain", Scope::kDomain},
                                                   {"cross-domain", Scope::kCrossDomain},
                                                   {"doubling", Scope::kDoubling}}};

enum class Nvlink : std::uint8_t { kOn, kWithinNodes, kOff };

struct NvlinkName {
  std::string_view name;
  Nvlink nvlink;
};

/// In the order of Nvlink.
inline constexpr std::array<NvlinkName, 3> kNvlinkModes{
    {{"on", Nvlink::kOn}, {"node", Nvlink::kWithinNodes}, {"off", Nvlink::kOff}}};

/// A rail, and a path between domains, go through the NICs, so they must not take NVLink between nodes.
Nvlink nvlink_for(Scope scope, Nvlink asked);

/// Where one rank of the world sits.
struct Place {
  std::string node;
  /// Its multi-node NVLink domain. Empty when its NVLinks end within the node.
  std::string domain;
  /// "gpu 0000:18:00".
  std::string component;
  /// The device's model.
  std::string device;
  std::int64_t process = 0;
};

struct GroupShape {
  /// Ranks of the world, rising.
  std::vector<int> ranks;
  Strings nodes;
  /// What sets it apart from other groups, where its nodes do not: "rail 3".
  std::string component;
  /// The stretches of NVLink that it may use, and its ranks in the smallest.
  int domains = 0;
  int domain_ranks = 0;
};

/// Groups that run at the same time. A rank is in one of them, or stands by.
using Stage = std::vector<GroupShape>;

/// One stage, but for Scope::kDoubling. That doubles the nodes of a group, or on a single node its ranks.
std::vector<Stage> stages_for(Scope scope, Nvlink nvlink, const std::vector<Place>& places);

/// "3", "0-7,12".
std::string rank_list(const std::vector<int>& rising_ranks);

}  // namespace shakedown::bench::collectives
