#include "device/cpu/links.hpp"

#include <sys/mman.h>

#include "core/error.hpp"
#include "device/cpu/shared_pages.hpp"
#include "device/operands.hpp"

namespace shakedown::device::cpu {
namespace {

Buffer mapped(SharedPages pages, DataType type, std::int64_t count) {
  const Span span{pages.map(), type, count};
  return {span, [owner = std::make_shared<SharedPages>(std::move(pages)), span](void* data) {
            ::munmap(data, span.bytes());
          }};
}

class CpuLinks final : public Links {
 public:
  explicit CpuLinks(Device& device) : device_(device) {}

  HostLink host_link() override { return {}; }

  PinnedMemory allocate_pinned(DataType type, std::int64_t count, std::optional<int> /*numa_node*/) override {
    return {.buffer = device_.allocate(type, count, Placement::kPinnedHost)};
  }

  SharedMemory allocate_shared(DataType type, std::int64_t count) override {
    SharedPages pages = SharedPages::create(bytes_to_allocate(type, count));
    std::string handle = pages.handle();
    return {mapped(std::move(pages), type, count), std::move(handle)};
  }

  PeerMemory map_peer(const std::string& handle, DataType type, std::int64_t count) override {
    try {
      return {PeerMemory::Access::kMapped,
              mapped(SharedPages::open(handle, bytes_to_allocate(type, count)), type, count)};
    } catch (const RunError& error) {
      return {.reason = error.what()};
    }
  }

  void queue_behind_gate(Stream& /*stream*/, const std::function<void()>& queue) override { queue(); }

 private:
  Device& device_;
};

}  // namespace

std::unique_ptr<Links> make_links(Device& device) { return std::make_unique<CpuLinks>(device); }

}  // namespace shakedown::device::cpu
