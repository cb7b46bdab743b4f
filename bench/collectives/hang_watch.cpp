#include "bench/collectives/hang_watch.hpp"

#include <algorithm>

#include "core/time.hpp"
#include "core/units.hpp"

namespace shakedown::bench::collectives {
namespace {

/// Without a timeout, a stall is only told of, this often.
constexpr double kNoticeS = 60;
/// A run that is ended while it is merely slow has not hung. These bound the stall that counts.
constexpr double kShortestHangS = 0.5;
constexpr double kSurestHangS = 10;

}  // namespace

HangWatch::HangWatch(Session& session, const std::vector<Place>& places, NcclLogTap& log,
                     std::optional<double> timeout_s)
    : session_(session),
      places_(places),
      log_(log),
      timeout_s_(timeout_s),
      start_s_(monotonic_time_s()),
      roll_call_(session.waiting([&] { return RollCall(session.world()); })) {
  session_.watchdog().set_witness({.stall = [this] { return stall(); }, .account = [this] { return last_account(); }});
}

HangWatch::~HangWatch() {
  session_.watchdog().set_witness({});
  log_.relay();
}

void HangWatch::begin_stage(Stage stage, bool within_node) {
  const std::scoped_lock lock(mutex_);
  stage_ = std::move(stage);
  within_node_ = within_node;
}

void HangWatch::begin(Operation operation) {
  const std::scoped_lock lock(mutex_);
  operation_ = std::move(operation);
}

std::optional<std::string> HangWatch::stall() {
  log_.relay();
  roll_call_.take_pulse();
  const Answer own = roll_call_.answer();
  const double patience_s = timeout_s_.value_or(kNoticeS);
  if (own.stalled_s < patience_s) return std::nullopt;
  const std::string words = "nothing moved for " + format_duration(patience_s);
  if (timeout_s_ && own.activity != Activity::kWithWorld) return words;

  // A rank that waits for other groups cannot tell slow from hung without asking them.
  if (!roll_call_.may_call() || monotonic_time_s() < next_look_s_) return std::nullopt;
  next_look_s_ = monotonic_time_s() + patience_s;
  const std::vector<Finding> findings = account(patience_s);
  if (timeout_s_ && !findings.empty()) return words;
  for (const Finding& finding : findings) print_error("shakedown-collectives", "still waiting: " + finding.reason);
  return std::nullopt;
}

std::vector<Finding> HangWatch::account(double least_stall_s) {
  const auto answers = roll_call_.call();
  if (!answers) return {};
  const std::scoped_lock lock(mutex_);
  std::vector<Finding> findings = account_for_hang(operation_, stage_, places_, *answers, least_stall_s);
  for (Finding& finding : findings) finding.simulated = session_.seat().simulated;
  return findings;
}

std::vector<Finding> HangWatch::last_account() {
  log_.relay();
  roll_call_.take_leave();
  const double hang_s = std::clamp((monotonic_time_s() - start_s_) / 4, kShortestHangS, kSurestHangS);
  return account(timeout_s_ ? std::min(hang_s, *timeout_s_ / 2) : hang_s);
}

}  // namespace shakedown::bench::collectives
