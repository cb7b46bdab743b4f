#include "mpi/verbs/port.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cerrno>
#include <map>
#include <mutex>
#include <optional>

#include "mpi/verbs/connection.hpp"

namespace shakedown::mpi::verbs {
namespace {

/// Without relaxed ordering some CPUs hold a NIC well below its rate. A driver that lacks it ignores the flag.
constexpr unsigned kAccess =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_RELAXED_ORDERING;

Owned<ibv_context> open_device(const std::string& name) {
  const std::unique_ptr<ibv_device*[], void (*)(ibv_device**)> devices(ibv_get_device_list(nullptr),
                                                                       ibv_free_device_list);
  if (!devices) throw_errno("ibv_get_device_list");
  for (std::size_t index = 0; devices[index] != nullptr; ++index) {
    if (ibv_get_device_name(devices[index]) == name)
      return own(ibv_open_device(devices[index]), ibv_close_device, "ibv_open_device");
  }
  throw RunError(fmt::format(
      "libibverbs does not offer {}: its provider library is missing, or the job cannot see /dev/infiniband", name));
}

ibv_mr* register_dma_buf(ibv_pd* domain, const Region& region) {
  // Looked up, because a node's libibverbs may be older than the call.
  using Call = ibv_mr*(ibv_pd*, std::uint64_t offset, std::size_t length, std::uint64_t iova, int fd, int access);
  auto* call = reinterpret_cast<Call*>(dlsym(RTLD_DEFAULT, "ibv_reg_dmabuf_mr"));
  errno = ENOSYS;
  if (call == nullptr) return nullptr;
  return call(domain, 0, region.bytes, reinterpret_cast<std::uintptr_t>(region.data), region.dma_buf,
              static_cast<int>(kAccess));
}

class VerbsPort final : public Port {
 public:
  explicit VerbsPort(Route route) : route_(std::move(route)) {}

  std::string offer(const Region& region, const Load& load) override {
    const std::scoped_lock lock(mutex_);
    if (stopping_) throw RunError("stopped");
    if (!context_) context_ = open_device(route_.device);
    if (!domain_) domain_ = own(ibv_alloc_pd(context_.get()), ibv_dealloc_pd, "ibv_alloc_pd");
    if (!memory_.contains(region.data)) memory_.emplace(region.data, register_region(region));
    return connection_.emplace(*memory_.at(region.data), region, route_, load, stopping_).offer();
  }

  void connect(const std::string& other_offer) override {
    const std::scoped_lock lock(mutex_);
    connection().connect(other_offer);
  }

  double round_trip_s() override {
    const std::scoped_lock lock(mutex_);
    return connection().round_trip_s();
  }

  double bytes_per_s() override {
    const std::scoped_lock lock(mutex_);
    return connection().bytes_per_s();
  }

  void disconnect() override {
    const std::scoped_lock lock(mutex_);
    connection_.reset();
  }

  void shut_down() override {
    stopping_ = true;
    const std::scoped_lock lock(mutex_);
    connection_.reset();
    memory_.clear();
    domain_.reset();
    context_.reset();
  }

  [[nodiscard]] std::string gpu_registration() const override { return gpu_registration_.load(); }

 private:
  Connection& connection() {
    if (!connection_) throw RunError("stopped");
    return *connection_;
  }

  Owned<ibv_mr> register_region(const Region& region) {
    std::string why_not_dma_buf = "the GPU's driver exports none";
    if (region.dma_buf >= 0) {
      if (ibv_mr* memory = register_dma_buf(domain_.get(), region)) {
        gpu_registration_ = "dma-buf";
        return {memory, ibv_dereg_mr};
      }
      why_not_dma_buf = errno_text(errno);
    }
    const auto address = reinterpret_cast<std::uintptr_t>(region.data);
    if (ibv_mr* memory = ibv_reg_mr_iova2(domain_.get(), region.data, region.bytes, address, kAccess)) {
      if (region.on_gpu) gpu_registration_ = "peermem";
      return {memory, ibv_dereg_mr};
    }
    const std::string why = errno_text(errno);
    if (!region.on_gpu)
      throw RunError(fmt::format("cannot register memory: {} (is `ulimit -l` too low in jobs?)", why));
    throw RunError(
        fmt::format("GPUDirect RDMA does not work, by dma-buf ({}) or by nvidia-peermem ({})", why_not_dma_buf, why));
  }

  Route route_;
  std::atomic<bool> stopping_ = false;
  std::atomic<const char*> gpu_registration_ = "";
  std::mutex mutex_;
  /// In the reverse of the order in which they must go.
  Owned<ibv_context> context_{nullptr, nullptr};
  Owned<ibv_pd> domain_{nullptr, nullptr};
  std::map<void*, Owned<ibv_mr>> memory_;
  std::optional<Connection> connection_;
};

}  // namespace

std::shared_ptr<Port> make_port(const Route& route) { return std::make_shared<VerbsPort>(route); }

bool is_built() { return true; }

}  // namespace shakedown::mpi::verbs
