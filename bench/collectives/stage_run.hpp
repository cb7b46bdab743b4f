#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "bench/collectives/runner.hpp"
#include "bench/collectives/surroundings.hpp"

namespace shakedown::bench::collectives {

/// What lasts through all the stages of a run, on one rank.
struct RunState {
  Session& session;
  const Settings& settings;
  const Surroundings& surroundings;
  HangWatch& watch;
  NcclLogTap& log;
  /// The findings about the fabric that this rank has made, by their reasons.
  std::set<std::string> said;
};

/// One rank's part in one stage. The groups keep in step, size by size, so every rank of the world makes each call.
/// A group that cannot run reports so, and then stands by.
class StageRun {
 public:
  StageRun(RunState& state, const Stage& stage);
  StageRun(const StageRun&) = delete;
  StageRun& operator=(const StageRun&) = delete;
  ~StageRun();

  /// Allocates and connects. Returns what went wrong.
  Records set_up(const std::vector<Case>& cases);
  /// Reports each size as it is measured.
  void sweep(const Case& what);

 private:
  [[nodiscard]] std::uint64_t rounded(const Case& what, std::uint64_t asked_bytes) const;
  [[nodiscard]] double over_group(double value, mpi::Reduction reduction) const;
  /// Why the group has nothing to measure, if so.
  [[nodiscard]] Attempt obstacle(const Case& what) const;
  void measure_size(const Message& message, Records& records);
  [[nodiscard]] Attempt outcome_of(const Measurement& measurement, Fields& context) const;
  [[nodiscard]] analysis::FabricExpected expected_fabric() const;
  /// Brings `context_` and `wrong_fabric_` up to date, and adds to `new_findings_`.
  void look_at_fabric();
  /// On rank 0: every rank's new findings, with those that say the same made one.
  std::vector<Finding> gather_findings();
  void add_results(const Message& message, const Attempt& outcome, const std::vector<double>& times_s,
                   const Fields& context, Records& records) const;

  RunState& state_;
  const Settings& settings_;
  /// Null for a rank that is in no group.
  const GroupShape* shape_;
  mpi::Group group_;
  bool has_started_ = false;
  std::uint64_t limit_bytes_ = 0;
  std::optional<double> nic_bytes_per_s_;
  std::unique_ptr<Runner> runner_;
  bool is_connected_ = false;
  Fields context_;
  bool wrong_fabric_ = false;
  std::vector<Finding> new_findings_;
};

}  // namespace shakedown::bench::collectives
