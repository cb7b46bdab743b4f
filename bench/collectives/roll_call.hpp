#pragma once

#include <netinet/in.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <ctime>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "bench/collectives/hang.hpp"
#include "core/files.hpp"
#include "mpi/world.hpp"

namespace shakedown::bench::collectives {

/// Learns what every rank is doing while MPI is stuck, over UDP and on a thread of its own. Two ranks can call the
/// roll: the first, and the last in case the first is the one that is lost. It is silent while a run goes well.
/// Without a network that lets it through, the ranks are `kUnreachable`, and the run goes on.
class RollCall {
 public:
  /// Every rank makes one, at the same time.
  explicit RollCall(const mpi::World& world);
  RollCall(const RollCall&) = delete;
  RollCall& operator=(const RollCall&) = delete;
  ~RollCall();

  void set_activity(Activity activity);
  /// Notes whether the thread that made this is running. Another thread calls it, several times a second.
  void take_pulse();
  /// This rank's own.
  [[nodiscard]] Answer answer() const;

  [[nodiscard]] bool may_call() const { return rank_ == 0 || rank_ == ranks_ - 1; }
  /// Every rank's answer, within two seconds. Nothing when another rank is there to call the roll.
  std::optional<std::vector<Answer>> call();
  /// Leaves an answer with the callers, which stands after this process has gone.
  void take_leave();

 private:
  struct Datagram;
  struct Caller {
    /// Its addresses that may be reachable from here. The one that answers comes first.
    std::vector<sockaddr_in> addresses;
    bool has_answered = false;
  };
  struct Member {
    sockaddr_in address{};
    bool is_known = false;
    bool has_left = false;
    double heard_s = 0;
    Answer answer;
  };
  enum class Purpose : std::uint8_t { kGreeting, kWelcome, kQuestion, kAnswer, kLeave };

  void send(Purpose purpose, const sockaddr_in& address) const;
  void greet(std::size_t attempt);
  void take_in(const Datagram& datagram, const sockaddr_in& sender);
  void listen();

  int rank_;
  int ranks_;
  std::uint64_t token_ = 0;
  FileDescriptor socket_;
  std::atomic<Activity> activity_ = Activity::kOwnWork;
  std::atomic<std::int64_t> group_calls_ = 0;
  std::atomic<double> since_s_;
  clockid_t cpu_clock_{};
  pid_t thread_id_;
  double cpu_time_s_ = 0;
  std::atomic<double> last_ran_s_ = 0;
  std::atomic<double> last_pulse_s_ = 0;
  std::atomic<bool> is_ending_ = false;
  std::mutex mutex_;
  std::array<Caller, 2> callers_;
  /// Only on a caller.
  std::vector<Member> members_;
  std::thread thread_;
};

}  // namespace shakedown::bench::collectives
