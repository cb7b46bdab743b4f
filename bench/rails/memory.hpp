#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "device/device.hpp"
#include "mpi/verbs/port.hpp"

namespace shakedown::bench::rails {

/// What a port transfers from or into. Only the main thread uses it.
class Memory : public device::Interface {
 public:
  [[nodiscard]] virtual mpi::verbs::Region region() const = 0;
  /// Both start at the region's first byte.
  virtual void write(std::vector<std::uint8_t> bytes) = 0;
  virtual std::vector<std::uint8_t> read(std::size_t count) = 0;
};

/// Room for one message. It prefers that NUMA node, unless that is -1. Both throw RunError.
std::unique_ptr<Memory> host_memory(std::size_t message_bytes, int numa_node);
/// Exported as a dma-buf, where the driver can.
std::unique_ptr<Memory> gpu_memory(std::size_t message_bytes, device::Device& gpu);

}  // namespace shakedown::bench::rails
