#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "analysis/pairs/fabric.hpp"

namespace shakedown::analysis {

enum class ScanKind {
  /// Partners at doubling distances within each leaf, and then between leaves: about 2 log2(N) rounds.
  kQuick,
  /// Every directed pair: about 2 N rounds.
  kFull,
};

/// Pairs with no member in common.
using Pairing = std::vector<std::pair<std::size_t, std::size_t>>;

/// The rounds of a scan. All rails run at once, and each round is followed by its reverse.
class Schedule {
 public:
  /// Refers to `fabric`, which must outlive it.
  Schedule(const Fabric& fabric, ScanKind kind);

  [[nodiscard]] std::size_t rounds() const { return rounds_; }
  [[nodiscard]] Round round(std::size_t index) const;

 private:
  const Fabric& fabric_;
  ScanKind kind_;
  /// A full scan is too large to keep, so it is worked out a round at a time.
  std::vector<std::vector<Pairing>> quick_by_rail_;
  std::size_t rounds_ = 0;
};

/// Puts each probe in the first round in which no other uses its leaves on its rail, so that none competes for a link.
/// Returns positions in `probes`.
std::vector<Indices> without_contention(const SwitchTree& tree, const std::vector<Probe>& probes);

}  // namespace shakedown::analysis
