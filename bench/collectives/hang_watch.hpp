#pragma once

#include <exception>
#include <mutex>
#include <optional>
#include <vector>

#include "bench/collectives/nccl_log_tap.hpp"
#include "bench/collectives/roll_call.hpp"
#include "bench/harness/session.hpp"

namespace shakedown::bench::collectives {

/// Tells the watchdog which operation hung, and which ranks never arrived. Every call that waits for other ranks goes
/// through it.
class HangWatch {
 public:
  /// Every rank makes one, at the same time. `places` and `log` must outlive it.
  HangWatch(Session& session, const std::vector<Place>& places, NcclLogTap& log, std::optional<double> timeout_s);
  HangWatch(const HangWatch&) = delete;
  HangWatch& operator=(const HangWatch&) = delete;
  ~HangWatch();

  /// With `within_node` this rank's group waits for no other node, so a hang or an error in it is the node's own.
  void begin_stage(Stage stage, bool within_node);
  void begin(Operation operation);

  template <typename Call>
  auto with_group(const Call& call) {
    const Mark mark(roll_call_, Activity::kWithGroup);
    return within_node_ ? call() : session_.waiting(call);
  }

  template <typename Call>
  auto with_world(const Call& call) {
    const Mark mark(roll_call_, Activity::kWithWorld);
    return session_.waiting(call);
  }

 private:
  class Mark {
   public:
    Mark(RollCall& roll_call, Activity activity) : roll_call_(roll_call) { roll_call_.set_activity(activity); }
    Mark(const Mark&) = delete;
    Mark& operator=(const Mark&) = delete;
    ~Mark() {
      if (std::uncaught_exceptions() == 0) roll_call_.set_activity(Activity::kOwnWork);
    }

   private:
    RollCall& roll_call_;
  };

  std::optional<std::string> stall();
  std::vector<Finding> account(double least_stall_s);
  std::vector<Finding> last_account();

  Session& session_;
  const std::vector<Place>& places_;
  NcclLogTap& log_;
  std::optional<double> timeout_s_;
  double start_s_;
  RollCall roll_call_;
  bool within_node_ = false;
  double next_look_s_ = 0;
  std::mutex mutex_;
  Stage stage_;
  Operation operation_;
};

}  // namespace shakedown::bench::collectives
