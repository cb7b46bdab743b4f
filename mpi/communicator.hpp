#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "device/device.hpp"
#include "mpi/world.hpp"

namespace shakedown::mpi {

struct CommunicatorInfo {
  /// "NCCL 2.28.9" or "Open MPI v4.1.4".
  std::string library;
  /// What is known of the path that data takes. Neither library reports its choice, so this gives what limits it.
  std::string transport;
};

/// One send or receive of an exchange.
struct Transfer {
  device::Span data;
  int peer = 0;
};

/// Moves data between the devices of a group's ranks. Every rank makes the same calls in the same order, with equal
/// types and counts. A call is queued on its stream like any other work, and all spans are in device memory.
/// `send` and `receive` are either apart or in place, as each call defines it. Failures throw RunError, and spans that
/// do not fit the call throw std::invalid_argument.
class Communicator : public device::Interface {
 public:
  using Span = device::Span;
  using Stream = device::Stream;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  [[nodiscard]] virtual CommunicatorInfo info() const = 0;

  /// In place when the spans are the same.
  virtual void all_reduce(Span send, Span receive, Reduction reduction, Stream& stream) = 0;
  /// `receive` has size() chunks like `send`. In place when `send` is chunk rank() of it.
  virtual void all_gather(Span send, Span receive, Stream& stream) = 0;
  /// `send` has size() chunks like `receive`. In place when `receive` is chunk rank() of it, and the other chunks may
  /// then be overwritten.
  virtual void reduce_scatter(Span send, Span receive, Reduction reduction, Stream& stream) = 0;
  /// Both have size() chunks, and chunk r goes to rank r. In place when the spans are the same, which is allowed only
  /// where `has_in_place_all_to_all`: MPI has it and NCCL does not.
  virtual void all_to_all(Span send, Span receive, Stream& stream) = 0;
  [[nodiscard]] virtual bool has_in_place_all_to_all() const = 0;
  /// Only the root's `send` is read. In place when the spans are the same.
  virtual void broadcast(Span send, Span receive, int root, Stream& stream) = 0;
  /// A broadcast in place that the host does not wait for. Call what it returns before queueing work that reads `data`,
  /// or on the root, that overwrites it. Where calls are queued anyway, it is only a broadcast.
  using Finish = std::function<void()>;
  [[nodiscard]] virtual Finish start_broadcast(Span data, int root, Stream& stream) {
    broadcast(data, data, root, stream);
    return [] {};
  }
  /// Only the root's `receive` is written. In place when the spans are the same.
  virtual void reduce(Span send, Span receive, Reduction reduction, int root, Stream& stream) = 0;
  /// Sends and receives that progress together, so their order cannot deadlock. Those between two ranks are matched
  /// in order. Only the ranks concerned take part.
  virtual void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives, Stream& stream) = 0;

  /// Waits for the stream, and throws if the library meets an error meanwhile, such as a lost peer.
  virtual void wait(Stream& stream) = 0;
  /// One look of that kind, for a stream that several communicators share.
  [[nodiscard]] virtual bool is_done(Stream& stream) {
    wait(stream);
    return true;
  }

  /// The ranks that gave the same colour (0 or more), ordered by key and then by present rank.
  virtual std::unique_ptr<Communicator> split(int colour, int key) = 0;
  /// Gives up queued work without waiting for other ranks. Later calls throw.
  virtual void abort() = 0;
};

/// Throws RunError unless the CUDA back end loads and has NCCL. It touches neither MPI nor a GPU.
void require_nccl();

/// NCCL for a CUDA device and MPI for a CPU. Every rank of the group calls it, each with a device of its own.
std::unique_ptr<Communicator> connect(const Group& group, device::Device& device);

}  // namespace shakedown::mpi
