#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "bench/collectives/settings.hpp"
#include "bench/harness/watchdog.hpp"
#include "mpi/communicator.hpp"

namespace shakedown::bench::collectives {

struct Message {
  /// As `rounded_bytes` gives it.
  std::uint64_t bytes = 0;
  bool in_place = false;
};

/// Runs a call that waits for the rest of the group. A group of one node waits for no other, so a hang or an error in
/// the call is that node's own.
template <typename Call>
auto with_group(const Settings& settings, Watchdog& watchdog, const Call& call) {
  return settings.per_node ? call() : watchdog.waiting(call);
}

/// One rank's buffers and communicator. The whole group calls each method but the constructor together.
class Runner {
 public:
  Runner(const Settings& settings, const mpi::Group& group, device::Device& device, Watchdog& watchdog,
         std::uint64_t largest_bytes);

  void connect();
  [[nodiscard]] mpi::Communicator& communicator() const { return *communicator_; }

  /// Seconds for one operation in each timed batch, combined over the ranks.
  std::vector<double> time(const Message& message);
  /// The wrong elements that this rank received, in untimed operations on fresh payloads.
  std::int64_t count_wrong(const Message& message);

 private:
  struct Operands {
    device::Span send;
    device::Span receive;
  };

  [[nodiscard]] Operands operands(const Message& message, std::int64_t turn) const;
  void start(const Operands& operands);
  void run(const std::vector<Operands>& turns, std::int64_t operations);
  /// How many operations fit the limit on a batch's time: at least one, and the same on every rank.
  std::int64_t most_operations(const std::vector<Operands>& turns);
  /// Fills `send`, and returns what `receive` must then hold.
  device::Pattern fill(const Operands& operands, std::uint64_t seed);
  void fill_for_selection(device::Span send, std::uint64_t seed);

  const Settings& settings_;
  const mpi::Group& group_;
  device::Device& device_;
  Watchdog& watchdog_;
  std::unique_ptr<device::Stream> stream_;
  device::Buffer send_;
  device::Buffer receive_;
  std::unique_ptr<mpi::Communicator> communicator_;
  std::uint64_t checks_made_ = 0;
};

}  // namespace shakedown::bench::collectives
