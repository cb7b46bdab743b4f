#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

// One RDMA port, and reliable connections from it to one other port at a time. Failures throw RunError.
// Addresses travel by other means, so no socket is needed in the port's VRF: the GID alone chooses the interface.
namespace shakedown::mpi::verbs {

struct Route {
  std::string device;
  int port = 1;
  int gid_index = 0;
  int traffic_class = 0;
  int service_level = 0;
  int pkey_index = 0;
};

/// Bytes at the end of a region that take the small transfers of `round_trip_s`.
inline constexpr std::size_t kScratchBytes = 64;

/// Memory to transfer from or into. It must stay until `shut_down` has returned.
struct Region {
  void* data = nullptr;
  std::size_t bytes = 0;
  bool on_gpu = false;
  /// The same memory as a dma-buf, or -1. Without one, GPU memory needs nvidia-peermem.
  int dma_buf = -1;
};

enum class Operation : std::uint8_t { kWrite, kRead };

struct Load {
  Operation operation = Operation::kWrite;
  std::size_t message_bytes = 0;
  int queue_pairs = 1;
  /// Messages in flight on each.
  int depth = 1;
  double duration_s = 0;
  /// How long it may stand still.
  double timeout_s = 0;
};

/// Any call may hang in the driver. `shut_down` may be called from another thread at any time.
class Port {
 public:
  Port() = default;
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  virtual ~Port() = default;

  /// Makes the queue pairs, and returns the line with which the other end can connect. The first call also opens the
  /// device, and the first with each region registers that.
  virtual std::string offer(const Region& region, const Load& load) = 0;
  virtual void connect(const std::string& other_offer) = 0;

  /// Only the end that starts the transfers calls these two. The first is the median time from posting 8 bytes to
  /// their completion. The second moves the start of one region to that of the other, over and over.
  virtual double round_trip_s() = 0;
  virtual double bytes_per_s() = 0;

  /// Flushes what is in flight before it destroys anything: a queue that is torn down at work can wedge the NIC.
  virtual void disconnect() = 0;
  /// Stops a transfer, disconnects, and releases the memory and the device. Later calls fail.
  virtual void shut_down() = 0;

  /// "dma-buf" or "peermem", once GPU memory has been registered. It does not block.
  [[nodiscard]] virtual std::string gpu_registration() const = 0;
};

/// Touches nothing yet.
std::shared_ptr<Port> make_port(const Route& route);

/// False in a build without libibverbs, where `make_port` throws.
bool is_built();

}  // namespace shakedown::mpi::verbs
