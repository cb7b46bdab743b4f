#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "analysis/pairs/localise.hpp"
#include "analysis/pairs/outliers.hpp"
#include "bench/pairs/crew.hpp"
#include "bench/pairs/network.hpp"

// A diagnosis in words.
namespace shakedown::bench::pairs {

/// A benchmark's names for its checks.
struct Checks {
  std::string slow;
  std::string dead;
  std::string below_rate;
  std::string unsteady;
  std::string late;
  std::string hung;
};

/// One kind of transfer, which gets a scan of its own.
struct Trial {
  /// As End::trial.
  std::size_t number = 0;
  /// Such as "RDMA write from host memory".
  std::string title;
  Checks checks;
  /// What its results have in common.
  Result blank;
  /// The metrics among the figures, with their units. Other figures go into the context.
  std::vector<std::pair<std::string, std::string>> metrics;
  /// The one that is a delay.
  std::string delay_metric;
};

/// `problem` is why its transfers broke off, if they did.
Finding finding_for(const analysis::Fault& fault, const std::string& problem, const Network& network,
                    const Trial& trial);

/// What the scan shows of the network as a whole, out of `readings`.
std::vector<Finding> findings_on_the_whole(const analysis::Diagnosis& diagnosis, std::size_t readings,
                                           const Network& network, const Trial& trial);

Finding finding_for(const analysis::LatePort& late, const Network& network, const Trial& trial);

std::vector<Finding> findings_for(const Troubles& troubles, const Network& network, const Trial& trial);

}  // namespace shakedown::bench::pairs
