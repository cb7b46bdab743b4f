#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "device/device.hpp"

namespace shakedown::device {

/// How a device reaches the host's memory.
struct HostLink {
  /// "pcie", or "c2c" for a coherent link such as Grace's. Empty for a CPU.
  std::string kind;
  /// The NUMA node that the system says the device is attached to.
  std::optional<int> nearest_numa_node;
  /// Those with CPUs and memory that this process may use.
  std::vector<int> numa_nodes;
};

struct PinnedMemory {
  Buffer buffer;
  /// Where its pages are, which need not be where they were asked for.
  std::optional<int> numa_node;
};

/// Device memory that other processes of this node can map. It must outlive their mappings.
struct SharedMemory {
  Buffer buffer;
  /// One line of text, for `Links::map_peer`.
  std::string handle;
};

struct PeerMemory {
  enum class Access : std::uint8_t {
    kMapped,
    /// The driver says that this device has no direct path to that one.
    kNoPath,
    /// It could not be mapped, which may be the launcher's doing.
    kUnknown,
  };
  Access access = Access::kUnknown;
  /// For `Device::copy` only.
  Buffer buffer;
  std::string reason;
};

/// A device's paths to memory that is not its own.
class Links : public Interface {
 public:
  [[nodiscard]] virtual HostLink host_link() = 0;
  /// On that NUMA node if it has room, or else where the process's memory policy puts it.
  virtual PinnedMemory allocate_pinned(DataType type, std::int64_t count, std::optional<int> numa_node) = 0;

  virtual SharedMemory allocate_shared(DataType type, std::int64_t count) = 0;
  /// Another process's SharedMemory, of that type and count.
  virtual PeerMemory map_peer(const std::string& handle, DataType type, std::int64_t count) = 0;

  /// Holds the stream back until `queue` has returned, so that events do not time the host's calls. `queue` must not
  /// wait, allocate, or queue more than some hundred operations.
  virtual void queue_behind_gate(Stream& stream, const std::function<void()>& queue) = 0;
};

}  // namespace shakedown::device
