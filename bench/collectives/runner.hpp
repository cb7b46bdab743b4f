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
