#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shakedown::health {

struct DrainedNode {
  std::string name;
  std::string reason;
  std::int64_t since_unix_s = 0;
};

/// The whole cluster, for the caps.
struct Census {
  std::size_t nodes = 0;
  std::vector<DrainedNode> drained;
};

/// What the scheduler says about this node.
struct NodeView {
  bool drained = false;
  bool down = false;
  /// A job is on it, even a suspended one, or is still ending.
  bool busy = false;
  /// Somebody has asked the scheduler to reboot it.
  bool rebooting = false;
  std::string reason;
  /// Our maintenance reservation exists.
  bool reserved = false;
  /// The job that was asked about is over, or unknown.
  bool job_ended = false;
  std::optional<Census> census;
};

/// What a look includes beyond the node itself. Each costs the controller another answer.
struct Question {
  bool census = false;
  bool reservation = false;
  std::string job_id;
};

/// All that the guard needs of a scheduler, for one node. Each call can be repeated safely. One that fails throws
/// RunError naming the step, and may have taken effect all the same.
class Scheduler {
 public:
  virtual ~Scheduler() = default;

  virtual NodeView look(const Question& question) = 0;
  /// These change nothing unless the node's reason is still `seen_reason`.
  virtual void drain(const std::string& reason, const std::string& seen_reason) = 0;
  virtual void resume(const std::string& seen_reason) = 0;
  /// Takes the drain off a node that is down, and leaves it down for `reason`.
  virtual void undrain(const std::string& reason, const std::string& seen_reason) = 0;

  /// Keeps every job but ours off the node, until `unreserve`, which also ends ours.
  virtual void reserve() = 0;
  virtual void unreserve() = 0;
  /// The id of the verification job of that name, which is submitted unless it exists.
  virtual std::string submit_verification(const std::string& name) = 0;

  /// Sends a starting job back to the queue. If it cannot be requeued, gives it `message` and returns false.
  virtual bool requeue(const std::string& job_id, const std::string& message) = 0;
  /// Lets a requeued job start at once, lifting the hold that a failed prolog put on it. False while that is too early.
  virtual bool hasten(const std::string& job_id) = 0;
};

}  // namespace shakedown::health
