#pragma once

#include <string>
#include <vector>

#include "bench/pairs/crew.hpp"
#include "bench/rails/settings.hpp"

namespace shakedown::bench::rails {

/// The first letter of what rank 0 asks a rank.
enum class Question : char {
  /// A line with its GPU's place and name, and whether that is real; then, from a node's first rank, its ports.
  kSurvey = 's',
  /// The question goes on with a rail's number and a port, a line each, for each port that it is to drive.
  kTake = 't',
  kLook = 'l',
  /// The rails whose ports did not close.
  kShutDown = 'd',
};

/// Rank 0's part: finds the rails, scans them with each kind of transfer, and reports.
void lead(const Session& session, pairs::Crew& crew, const std::vector<pairs::Host>& hosts, const Settings& settings,
          const std::vector<Kind>& kinds);

}  // namespace shakedown::bench::rails
