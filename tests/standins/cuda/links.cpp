#include "tests/standins/cuda/links.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/process.hpp"
#include "core/time.hpp"
#include "device/cpu/blas.hpp"
#include "device/cuda/kernels.hpp"
#include "tests/standins/cuda/scheduler.hpp"

namespace shakedown::standin {
namespace {

constexpr double kCopyBytesPerS = 4e9;
constexpr double kReadBytesPerS = 2 * kCopyBytesPerS;
constexpr double kPcieBytesPerS = 0.5e9;
constexpr double kC2cBytesPerS = 2e9;
constexpr double kNvlinkBytesPerS = 0.2e9;
/// About as slow as half the lanes, so that speed alone cannot tell the two apart.
constexpr double kFarShare = 0.55;
constexpr int kGpusPerSocket = 4;
constexpr int kGpusPerSwitch = 2;
/// Faults spare smaller copies, which carry counts.
constexpr std::size_t kSmallestSpoiledBytes = 4096;

std::optional<int> preferred_numa_node;

const SimulatedGpu& current_gpu() { return gpu_at(scheduler().current_device); }
const SimulatedGpu& gpu_of_node(int index) { return machine().all_gpus.at(static_cast<std::size_t>(index)); }
int socket_of(const SimulatedGpu& gpu) { return gpu.index / kGpusPerSocket; }
double share_of_lanes(const SimulatedGpu& gpu) { return 1.0 * gpu.faults.pcie_lanes / kPcieLanes; }

double host_bytes_per_s(const SimulatedGpu& gpu, int numa_node) {
  const double link = machine().wiring == Wiring::kGrace ? kC2cBytesPerS : kPcieBytesPerS;
  return link * std::min(share_of_lanes(gpu), numa_node == socket_of(gpu) ? 1 : kFarShare);
}

double peer_bytes_per_s(const SimulatedGpu& one, const SimulatedGpu& other) {
  const bool same_switch = one.index / kGpusPerSwitch == other.index / kGpusPerSwitch;
  const bool wired = has_nvswitch() || (machine().wiring == Wiring::kBridges && same_switch);
  const bool cut = one.faults.cut_off_from.contains(other.index) || other.faults.cut_off_from.contains(one.index);
  const int nvlinks = std::min(one.faults.nvlinks, other.faults.nvlinks);
  if (wired && !cut && nvlinks > 0) return nvlinks * kNvlinkBytesPerS;
  const double share_of_path = socket_of(one) != socket_of(other) ? kFarShare : 1;
  return kPcieBytesPerS * std::min({share_of_path, share_of_lanes(one), share_of_lanes(other)});
}

class SimulatedNuma final : public device::HostNuma {
 public:
  [[nodiscard]] std::vector<int> usable_nodes() const override {
    if (current_gpu().faults.only_far_numa) return {1 - socket_of(current_gpu())};
    return {0, 1};
  }
  [[nodiscard]] std::optional<int> node_near(const std::string& /*pci*/) const override {
    return socket_of(current_gpu());
  }
  [[nodiscard]] std::optional<int> node_of(const void* data) const override { return numa_node_of(data); }
  void while_preferring(int node, const std::function<void()>& work) override {
    preferred_numa_node = node;
    work();
    preferred_numa_node.reset();
  }
};

}  // namespace

bool has_nvswitch() { return machine().wiring == Wiring::kNvswitch || machine().wiring == Wiring::kGrace; }

bool have_direct_path(const SimulatedGpu& one, const SimulatedGpu& other) {
  return machine().wiring != Wiring::kNoPeers && !one.faults.no_peers && !other.faults.no_peers;
}

int numa_node_for_new_pages() {
  const SimulatedGpu& gpu = current_gpu();
  if (gpu.faults.only_far_numa) return 1 - socket_of(gpu);
  return preferred_numa_node.value_or(gpu.faults.far_numa ? 1 - socket_of(gpu) : socket_of(gpu));
}

cudaIpcMemHandle_t export_memory(void* data) {
  std::size_t bytes = 0;
  const std::string pages = share(data, bytes);
  cudaIpcMemHandle_t handle{};
  fmt::format("{} {} {} {}", pages, bytes, current_gpu().index, current_gpu().node_hash)
      .copy(handle.reserved, sizeof handle.reserved - 1);
  return handle;
}

cudaError_t import_memory(const cudaIpcMemHandle_t& handle, void** data) {
  const Strings words = split_words({handle.reserved, ::strnlen(handle.reserved, sizeof handle.reserved)});
  const SimulatedGpu& own = current_gpu();
  require(words.size() == 4 && words[3] == std::to_string(own.node_hash), "the handle is not from this node");
  require(!words[0].starts_with(fmt::format("{}:", ::getpid())), "a process cannot open its own handle");
  const SimulatedGpu& peer = gpu_of_node(std::stoi(words[2]));
  if (own.faults.isolated) return cudaErrorInvalidValue;
  if (peer.index != own.index && !have_direct_path(own, peer)) return cudaErrorPeerAccessUnsupported;
  try {
    *data = map_shared(words[0], std::stoull(words[1]), scheduler().current_device, peer.index);
  } catch (const RunError& error) {
    throw Refusal(Refusal::Kind::kBadHandle, error.what());
  }
  return cudaSuccess;
}

void queue_vector_product(const device::Matrix& matrix, const float* vector, float* product, cudaStream_t stream) {
  const device::Span input{const_cast<float*>(vector), matrix.type, matrix.columns};
  const device::Span output{product, matrix.type, matrix.rows};
  const Faults& faults = current_gpu().faults;
  if (faults.hang) scheduler().enqueue(stream, [] { return std::nullopt; });
  scheduler().enqueue_kernel(stream, {range_of(matrix), range_of(input), range_of(output)},
                             kLaunchS + static_cast<double>(range_of(matrix).bytes) / kReadBytesPerS, [=] {
                               device::cpu::multiply_vector(matrix, input, output);
                               spoil(faults, output.matrix(output.count, 1, device::Order::kColumnMajor));
                             });
}

Route::Route(const void* from, const void* to, std::size_t bytes, int device) : bytes_(bytes) {
  const SimulatedGpu& gpu = gpu_at(device);
  const auto size = static_cast<double>(bytes);
  const bool from_pinned = residence_of(from) == Residence::kPinnedHost;
  flips_ = gpu.faults.copy_flip;
  if (const auto index = peer_holding(from) ? peer_holding(from) : peer_holding(to)) {
    const SimulatedGpu& peer = gpu_of_node(*index);
    seconds_ = size / peer_bytes_per_s(gpu, peer);
    flips_ |= peer.faults.copy_flip || gpu.faults.peer_flip || peer.faults.peer_flip;
  } else if (from_pinned || residence_of(to) == Residence::kPinnedHost) {
    seconds_ = size / host_bytes_per_s(gpu, numa_node_of(from_pinned ? from : to));
    pcie_switch_ = machine().wiring == Wiring::kGrace ? -1 : gpu.index / kGpusPerSwitch;
  } else {
    seconds_ = kLaunchS + size / kCopyBytesPerS;
  }
  seconds_ *= gpu.faults.slowdown;
  flips_ &= bytes >= kSmallestSpoiledBytes;
  loses_ = gpu.faults.copy_lost && bytes >= kSmallestSpoiledBytes;
}

double Route::carry(const void* from, void* to) const {
  if (!loses_) std::memcpy(to, from, bytes_);
  if (flips_) static_cast<std::uint8_t*>(to)[bytes_ / 2] ^= 1U;
  // A switch is a lock file, which a copy holds for as long as it takes. One that finds it taken gets half the speed.
  const std::string folder = pcie_switch_ < 0 ? "" : environment_value("SHAKEDOWN_SIMULATED_SWITCH_DIR");
  if (folder.empty()) return seconds_;
  const FileDescriptor uplink =
      open_file(Path(folder) / fmt::format("{}-{}", this_node_name(), pcie_switch_), O_CREAT | O_RDWR);
  const double taken_s = ::flock(uplink.get(), LOCK_EX | LOCK_NB) == 0 ? seconds_ : 2 * seconds_;
  sleep_for_s(taken_s);
  return taken_s;
}

}  // namespace shakedown::standin

std::unique_ptr<shakedown::device::HostNuma> shakedown::device::cuda::host_numa() {
  return std::make_unique<standin::SimulatedNuma>();
}
