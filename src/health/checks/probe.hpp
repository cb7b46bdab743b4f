#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "health/checks/facts.hpp"
#include "hook/trusted_folder.hpp"

namespace shakedown::health {

/// Work in a forked child, which is never waited for past its deadline.
///
/// The child holds a lock for as long as it works. While an earlier child holds it, no other starts, so that a hung
/// driver or server gathers no pile of stuck processes.
class Probe {
 public:
  struct Limits {
    double deadline_s = 0;
    /// A child that is stuck, yet can be killed, ends after some minutes so that the next can try. An RDMA card can be
    /// wedged by that.
    bool may_be_killed = true;
  };
  struct Reply {
    std::string text;
    /// A thread is still in the call that hung. The child keeps its lock until that returns.
    bool leaves_thread_stuck = false;
  };

  /// Starts the child. Without `locks`, as for an ordinary user, nothing stops a second one.
  Probe(const hook::TrustedFolder* locks, const std::string& name, Limits limits, const std::function<Reply()>& work);

  Reading<std::string> wait();

 private:
  void reap() const;

  Limits limits_;
  double started_s_ = 0;
  pid_t child_ = -1;
  FileDescriptor pipe_;
  /// The outcome, when there is no child.
  Reading<std::string> refusal_;
};

/// Starts a child that outlives this process, unless an earlier one of that name still runs. Says whether it did.
/// In it, as in a probe, no inherited descriptor is open: not even that of `locks`.
bool start_in_background(const hook::TrustedFolder& locks, const std::string& name, const std::function<void()>& work);

/// Waits until no child of that name runs, and says whether that came in time.
bool wait_for_background(const hook::TrustedFolder& locks, const std::string& name, double deadline_s);

/// Whether one of this process's other threads ends in time, or there is none.
bool a_thread_ends_within(double deadline_s);

}  // namespace shakedown::health
