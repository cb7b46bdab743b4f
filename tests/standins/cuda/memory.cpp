#include "tests/standins/cuda/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "device/cpu/shared_pages.hpp"
#include "tests/standins/cuda/machine.hpp"

namespace shakedown::standin {
namespace {

/// Fresh memory starts with this many bytes of NaNs, so that code which relies on zeros fails.
constexpr std::size_t kPoisonedBytes = std::size_t{256} << 10;

struct Allocation {
  std::byte* start = nullptr;
  std::size_t bytes = 0;
  int device = 0;
  int numa_node = 0;
  std::optional<int> peer;
  std::optional<device::cpu::SharedPages> pages;
};

std::map<const void*, Allocation>& allocations() {
  static std::map<const void*, Allocation> by_start;
  return by_start;
}

Allocation* allocation_holding(const void* data) {
  const auto after = allocations().upper_bound(data);
  if (after == allocations().begin()) return nullptr;
  Allocation& allocation = std::prev(after)->second;
  return data < allocation.start + allocation.bytes ? &allocation : nullptr;
}

/// A page that is never opened follows each allocation.
std::size_t mapped_bytes(std::size_t bytes) { return bytes + static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

void protect(const std::vector<Range>& ranges, int protection) {
  for (const Range& range : ranges) {
    const Allocation* allocation = allocation_holding(range.data);
    if (allocation != nullptr && allocation->device != kPinned)
      mprotect(allocation->start, allocation->bytes, protection);
  }
}

Range aligned_range(const void* data, device::DataType type, std::int64_t count) {
  const auto size = static_cast<std::size_t>(element_bytes(type));
  require(reinterpret_cast<std::uintptr_t>(data) % size == 0, "a pointer is not aligned to its elements",
          Refusal::Kind::kBadAddress);
  return {data, static_cast<std::size_t>(count) * size};
}

}  // namespace

void* allocate(int device, std::size_t bytes) {
  if (device != kPinned && bytes > machine().memory_bytes - used_bytes(device)) return nullptr;
  void* data = mmap(nullptr, mapped_bytes(bytes), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  allocations()[data] = {static_cast<std::byte*>(data), bytes, device};
  if (device == kPinned) mprotect(data, bytes, PROT_READ | PROT_WRITE);
  const Access access({{data, bytes}});
  std::memset(data, 0xff, std::min(bytes, kPoisonedBytes));
  return data;
}

void release(void* data, bool pinned) {
  const auto found = allocations().find(data);
  require(found != allocations().end() && (found->second.device == kPinned) == pinned && !found->second.peer,
          "the pointer to free is not an allocation of that kind");
  munmap(data, mapped_bytes(found->second.bytes));
  allocations().erase(found);
}

std::size_t used_bytes(int device) {
  std::size_t total = 0;
  for (const auto& entry : allocations()) {
    if (entry.second.device == device && !entry.second.peer) total += entry.second.bytes;
  }
  return total;
}

std::string share(void* data, std::size_t& bytes) {
  const auto found = allocations().find(data);
  require(found != allocations().end() && found->second.device != kPinned && !found->second.peer,
          "only the start of a device's own allocation can be shared");
  Allocation& allocation = found->second;
  bytes = allocation.bytes;
  if (!allocation.pages) {
    const Access access({{data, bytes}});
    const std::string contents(static_cast<const char*>(data), bytes);
    allocation.pages = device::cpu::SharedPages::create(bytes);
    contents.copy(static_cast<char*>(allocation.pages->map(data)), bytes);
  }
  return allocation.pages->handle();
}

void* map_shared(const std::string& handle, std::size_t bytes, int device, int peer) {
  void* data = device::cpu::SharedPages::open(handle, bytes).map();
  mprotect(data, bytes, PROT_NONE);
  allocations()[data] = {.start = static_cast<std::byte*>(data), .bytes = bytes, .device = device, .peer = peer};
  return data;
}

void unmap_shared(void* data) {
  const auto found = allocations().find(data);
  require(found != allocations().end() && found->second.peer, "the pointer is not a mapping of a peer's memory");
  munmap(data, found->second.bytes);
  allocations().erase(found);
}

std::optional<int> peer_holding(const void* data) {
  const Allocation* allocation = allocation_holding(data);
  return allocation == nullptr ? std::nullopt : allocation->peer;
}

int& numa_node_of(const void* data) {
  Allocation* allocation = allocation_holding(data);
  require(allocation != nullptr && allocation->device == kPinned, "the memory is not pinned");
  return allocation->numa_node;
}

Residence residence_of(const void* data) {
  const Allocation* allocation = allocation_holding(data);
  if (allocation == nullptr) return Residence::kPageable;
  return allocation->device == kPinned ? Residence::kPinnedHost : Residence::kDevice;
}

Range range_of(const device::Span& span) { return aligned_range(span.data, span.type, span.count); }

Range range_of(const device::Matrix& matrix) {
  const bool empty = matrix.rows == 0 || matrix.columns == 0;
  return aligned_range(matrix.data, matrix.type, empty ? 0 : matrix.offset(matrix.rows - 1, matrix.columns - 1) + 1);
}

void require_reachable(const Range& range, int device) {
  if (range.bytes == 0) return;
  const Allocation* allocation = allocation_holding(range.data);
  require(allocation != nullptr, "a host pointer was given as a device pointer", Refusal::Kind::kBadAddress);
  require(allocation->device == device || allocation->device == kPinned, "a pointer belongs to another GPU",
          Refusal::Kind::kBadAddress);
  require_within_bounds(range);
}

void require_within_bounds(const Range& range) {
  const Allocation* allocation = allocation_holding(range.data);
  require(allocation == nullptr ||
              static_cast<const std::byte*>(range.data) + range.bytes <= allocation->start + allocation->bytes,
          "an operand runs past the end of its allocation");
}

Access::Access(std::vector<Range> ranges) : ranges_(std::move(ranges)) { protect(ranges_, PROT_READ | PROT_WRITE); }

Access::~Access() { protect(ranges_, PROT_NONE); }

}  // namespace shakedown::standin
