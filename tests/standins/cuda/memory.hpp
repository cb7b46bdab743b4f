#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "device/views.hpp"

// Device memory is pages that fault when touched, except while queued work that names them runs.
namespace shakedown::standin {

/// Stands for a device number in pinned host memory.
inline constexpr int kPinned = -1;

/// Null when the device is full.
void* allocate(int device, std::size_t bytes);
/// Refuses anything but the start of a live allocation of that kind.
void release(void* data, bool pinned);
std::size_t used_bytes(int device);

/// Moves a whole allocation of a device into pages that other processes can map, and returns their handle.
std::string share(void* data, std::size_t& bytes);
/// Maps such pages, which are on GPU `peer` of the node, for `device`. Throws RunError.
void* map_shared(const std::string& handle, std::size_t bytes, int device, int peer);
void unmap_shared(void* data);
/// The node's GPU that holds a mapping of another process's memory.
std::optional<int> peer_holding(const void* data);

/// The NUMA node of pinned memory.
int& numa_node_of(const void* data);

enum class Residence : std::uint8_t { kPageable, kPinnedHost, kDevice };
Residence residence_of(const void* data);

struct Range {
  const void* data = nullptr;
  std::size_t bytes = 0;
};

/// Both refuse a pointer that is not aligned to its elements.
Range range_of(const device::Span& span);
Range range_of(const device::Matrix& matrix);

/// Refuses a range that a kernel on `device` could not reach: it must lie within one allocation, there or pinned.
void require_reachable(const Range& range, int device);
/// Refuses a range that starts in an allocation and runs past its end.
void require_within_bounds(const Range& range);

/// Opens the allocations that hold the ranges, for its lifetime.
class Access {
 public:
  explicit Access(std::vector<Range> ranges);
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;
  ~Access();

 private:
  std::vector<Range> ranges_;
};

}  // namespace shakedown::standin
