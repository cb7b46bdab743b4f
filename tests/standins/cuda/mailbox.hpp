#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

// Messages between the processes of an MPI job, for the NCCL stand-in. No call waits.
namespace shakedown::standin {

struct Address {
  enum class Purpose : std::int32_t { kToHub, kFromHub, kSend, kReceipt };

  std::uint64_t communicator = 0;
  /// Counts the communicator's collectives, or the sends between two of its ranks.
  std::uint64_t sequence = 0;
  Purpose purpose = Purpose::kToHub;
  /// The rank that posts it, or 0 for the hub's answers.
  std::int32_t sender = 0;

  auto operator<=>(const Address&) const = default;
};

struct Letter {
  /// The MPI rank that posted it.
  int process = 0;
  std::string content;
};

/// Expires once a letter has left. Until then its sender must keep calling `move_mail`.
using Ticket = std::weak_ptr<const void>;

/// This process's MPI rank, or 0 without MPI.
int this_process();

Ticket post(int process, const Address& address, std::string content);
/// Advances what is being sent and received.
void move_mail();
std::optional<Letter> collect(const Address& address);

}  // namespace shakedown::standin
