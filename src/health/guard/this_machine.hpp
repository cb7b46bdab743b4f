#pragma once

#include <string>

#include "health/guard/intake.hpp"
#include "health/guard/node_files.hpp"
#include "health/guard/reconcile.hpp"
#include "health/guard/slurm_scheduler.hpp"

namespace shakedown::health {

/// Starts `shakedown-guard ROLE` in a session of its own, unless a process has that role.
void start_worker(const Guard& guard, const std::string& role);

/// Says that the state has changed. Where no watcher runs, a process takes its place until there is nothing left to do.
void wake_watcher(const Guard& guard);

class ThisMachine final : public Machine {
 public:
  ThisMachine(Guard& guard, const Rules& rules) : guard_(guard), rules_(rules) {}

  double now_unix_s() override;
  void start_repair() override;
  bool is_repairing() override;
  std::string run(const Repair& repair, const HealthState& state) override;

 private:
  Guard& guard_;
  const Rules& rules_;
};

/// Slurm, told of the jobs whose prolog has run here and whose epilog has not.
SlurmScheduler scheduler_for(const Guard& guard, const Settings& settings);

/// One reconcile step against Slurm. It is left to whoever holds the lock on acting for longer than `patience_s`.
HealthState reconcile_with_slurm(Guard& guard, const Rules& rules, double patience_s);

}  // namespace shakedown::health
