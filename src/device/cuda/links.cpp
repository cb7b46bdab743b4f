#include "device/cuda/links.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <stdexcept>

#include "core/text.hpp"
#include "device/cuda/kernels.hpp"

namespace shakedown::device::cuda {
namespace {

/// CUDA cuts smaller allocations from a common block, and a handle would share all of that.
constexpr std::int64_t kSharedBlockBytes = std::int64_t{2} << 20;

/// What one process tells another of its memory.
struct Address {
  cudaIpcMemHandle_t memory;
  cudaUUID_t gpu;
};

std::string to_hex(const Address& address) {
  std::string text;
  for (const std::byte byte : std::as_bytes(std::span(&address, 1)))
    text += fmt::format("{:02x}", static_cast<int>(byte));
  return text;
}

Address from_hex(std::string_view text) {
  Address address{};
  for (std::byte& byte : std::as_writable_bytes(std::span(&address, 1))) {
    const auto value = text.size() < 2 ? std::nullopt : parse_integer(text.substr(0, 2), 16);
    if (!value) throw std::invalid_argument("a peer's handle is damaged");
    byte = static_cast<std::byte>(*value);
    text.remove_prefix(2);
  }
  return address;
}

/// Opens the gate however its scope ends.
class Opener {
 public:
  Opener(std::int32_t& opened, std::int32_t ticket) : opened_(opened), ticket_(ticket) {}
  Opener(const Opener&) = delete;
  Opener& operator=(const Opener&) = delete;
  ~Opener() { __atomic_store_n(&opened_, ticket_, __ATOMIC_SEQ_CST); }

 private:
  std::int32_t& opened_;
  std::int32_t ticket_;
};

class CudaLinks final : public Links {
 public:
  CudaLinks(const Gpu& gpu, std::string pci)
      : gpu_(gpu),
        index_(gpu.index()),
        pci_(std::move(pci)),
        numa_(host_numa()),
        opened_(gpu.allocate(DataType::kInt32, 1, Placement::kPinnedHost)) {
    opened() = 0;
  }

  HostLink host_link() override {
    // Only a coherent link lets a GPU use the host's page tables.
    int coherent = 0;
    gpu_.check(cudaDeviceGetAttribute(&coherent, cudaDevAttrPageableMemoryAccessUsesHostPageTables, index_),
               "cudaDeviceGetAttribute");
    return {coherent != 0 ? "c2c" : "pcie", numa_->node_near(pci_), numa_->usable_nodes()};
  }

  PinnedMemory allocate_pinned(DataType type, std::int64_t count, std::optional<int> numa_node) override {
    Buffer buffer;
    const auto allocate = [&] { buffer = gpu_.allocate(type, count, Placement::kPinnedHost); };
    if (numa_node) {
      numa_->while_preferring(*numa_node, allocate);
    } else {
      allocate();
    }
    // A node that runs out of room spills the later pages.
    const std::optional<int> found = count == 0 ? std::nullopt : numa_->node_of(buffer.span().slice(count - 1, 1).data);
    return {std::move(buffer), found};
  }

  SharedMemory allocate_shared(DataType type, std::int64_t count) override {
    const std::int64_t per_block = kSharedBlockBytes / element_bytes(type);
    const auto block = std::make_shared<Buffer>(
        gpu_.allocate(type, (count + per_block - 1) / per_block * per_block, Placement::kDevice));
    Address address{.gpu = uuid_of(index_)};
    gpu_.check(cudaIpcGetMemHandle(&address.memory, block->span().data), "cudaIpcGetMemHandle");
    return {Buffer(block->span().slice(0, count), [block](void* /*data*/) {}), to_hex(address)};
  }

  PeerMemory map_peer(const std::string& handle, DataType type, std::int64_t count) override {
    const Address address = from_hex(handle);
    const std::optional<int> peer = visible_index_of(address.gpu);
    if (peer && *peer != index_) {
      int can_access = 0;
      gpu_.check(cudaDeviceCanAccessPeer(&can_access, index_, *peer), "cudaDeviceCanAccessPeer");
      if (can_access == 0)
        return {.access = PeerMemory::Access::kNoPath, .reason = "the driver offers no direct path between these GPUs"};
    }
    gpu_.activate();
    void* data = nullptr;
    const cudaError_t status = cudaIpcOpenMemHandle(&data, address.memory, cudaIpcMemLazyEnablePeerAccess);
    if (status == cudaSuccess) {
      return {PeerMemory::Access::kMapped, Buffer({data, type, count}, cudaIpcCloseMemHandle)};
    }
    cudaGetLastError();
    return {.reason = fmt::format("{}cudaIpcOpenMemHandle gave {}",
                                  peer ? "" : "the launcher hides the other GPU from this rank, and ",
                                  cudaGetErrorName(status))};
  }

  void queue_behind_gate(Stream& stream, const std::function<void()>& queue) override {
    const Opener opener(opened(), ++tickets_);
    gpu_.check(launch_gate(&opened(), tickets_, activate(stream).get()), "cudaLaunchKernel");
    queue();
  }

 private:
  std::int32_t& opened() { return *static_cast<std::int32_t*>(opened_.span().data); }

  [[nodiscard]] cudaUUID_t uuid_of(int index) const {
    cudaDeviceProp properties{};
    gpu_.check(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
    return properties.uuid;
  }

  std::optional<int> visible_index_of(const cudaUUID_t& uuid) {
    if (visible_.empty()) {
      int count = 0;
      gpu_.check(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
      for (int index = 0; index < count; ++index) {
        // Another GPU that does not answer is not this one's error. Its UUID stays zero.
        cudaDeviceProp properties{};
        if (cudaGetDeviceProperties(&properties, index) != cudaSuccess) cudaGetLastError();
        visible_.push_back(properties.uuid);
      }
    }
    const auto found = std::ranges::find_if(visible_, [&](const cudaUUID_t& other) {
      return std::memcmp(other.bytes, uuid.bytes, sizeof uuid.bytes) == 0;
    });
    return found == visible_.end() ? std::nullopt : std::optional(static_cast<int>(found - visible_.begin()));
  }

  const Gpu& gpu_;
  int index_;
  std::string pci_;
  std::unique_ptr<HostNuma> numa_;
  /// The last ticket that may pass the gate.
  Buffer opened_;
  std::int32_t tickets_ = 0;
  std::vector<cudaUUID_t> visible_;
};

}  // namespace

std::unique_ptr<Links> make_links(const Gpu& gpu, std::string pci) {
  return std::make_unique<CudaLinks>(gpu, std::move(pci));
}

}  // namespace shakedown::device::cuda
