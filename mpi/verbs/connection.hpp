#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "mpi/verbs/port.hpp"

// For the sources in this folder only: it brings verbs.h.
namespace shakedown::mpi::verbs {

template <typename Object>
using Owned = std::unique_ptr<Object, int (*)(Object*)>;

/// Throws RunError with errno's wording when `call` gave no object.
template <typename Object>
Owned<Object> own(Object* object, int (*destroy)(Object*), const char* call) {
  if (object == nullptr) throw_errno(call);
  return {object, destroy};
}

/// The queue pairs of one probe.
class Connection {
 public:
  /// All that it is given must outlive it. It gives up a transfer when `stopping` is set.
  Connection(ibv_mr& memory, const Region& region, const Route& route, const Load& load,
             const std::atomic<bool>& stopping);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  [[nodiscard]] std::string offer() const;
  void connect(const std::string& other_offer);
  double round_trip_s();
  double bytes_per_s();

 private:
  /// What an offer holds.
  struct Peer {
    std::uint16_t lid = 0;
    ibv_gid gid{};
    int mtu = 0;
    int reads_in_flight = 0;
    std::uint64_t address = 0;
    std::uint32_t key = 0;
    std::uint32_t first_packet = 0;
    std::vector<std::uint32_t> queue_pairs;
  };

  static Peer parse_offer(const std::string& offer);
  void bring_up(ibv_qp& queue_pair, std::uint32_t other_number);
  void post(std::size_t queue_pair, std::size_t offset, std::size_t bytes);
  /// The queue pairs of the messages that have completed. Empty when none has by `until_s`.
  const std::vector<std::size_t>& completions(double until_s);
  [[noreturn]] void throw_stalled() const;

  ibv_mr& memory_;
  Region region_;
  const Route& route_;
  Load load_;
  const std::atomic<bool>& stopping_;
  bool needs_global_route_ = false;
  Peer own_;
  Peer other_;
  std::size_t in_flight_ = 0;
  std::vector<std::size_t> completed_;
  /// In the reverse of the order in which they must go.
  Owned<ibv_cq> completion_queue_{nullptr, nullptr};
  std::vector<Owned<ibv_qp>> queue_pairs_;
};

}  // namespace shakedown::mpi::verbs
