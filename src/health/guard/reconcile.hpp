#pragma once

#include <functional>
#include <string>

#include "health/guard/scheduler.hpp"
#include "health/guard/settings.hpp"
#include "health/guard/state.hpp"

// The one step that the hooks and the watcher share. The process can die at any point of it: the next step goes on
// from the stored state.
namespace shakedown::health {

/// Holds one node's state. Methods throw RunError.
class Store {
 public:
  virtual ~Store() = default;

  virtual HealthState read() = 0;
  /// Changes the state under a lock that is held only for that, and returns it. If it cannot be stored, this process
  /// remembers it: a full disk must not keep a broken node in service.
  virtual HealthState update(const std::function<void(HealthState&)>& change) = 0;
  /// Whether the last change would outlast a crash.
  [[nodiscard]] virtual bool is_durable() const = 0;
};

/// The node itself.
class Machine {
 public:
  virtual ~Machine() = default;

  virtual double now_unix_s() = 0;
  /// Starts a process that outlives ours and calls `carry_out_repair`. A node has one at most.
  virtual void start_repair() = 0;
  virtual bool is_repairing() = 0;
  /// Runs the repair's command. Returns why it failed, or "".
  virtual std::string run(const Repair& repair, const HealthState& state) = 0;
};

/// Brings the scheduler in line with the state, as far as that is possible now. The caller holds the node's lock on
/// acting. A scheduler that fails is noted in the state, and is never a fault of the node.
HealthState reconcile(Store& store, const Settings& settings, Scheduler& scheduler, Machine& machine);

/// Runs the intended repair, at most once, after making sure once more that the node is drained by us and idle.
void carry_out_repair(Store& store, Scheduler& scheduler, Machine& machine);

/// Sends a starting job back. Returns false when the prolog has to fail to stop it.
bool refuse_job(Store& store, Scheduler& scheduler, Machine& machine, const std::string& job_id,
                const std::string& reason);

}  // namespace shakedown::health
