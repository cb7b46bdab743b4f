#include "node/nvml_calls.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <nvml.h>

#include <array>

#include "core/error.hpp"
#include "node/identity.hpp"

// Looks up a function under the name that gives it its type. Write the version suffix: the plain names are macros.
#define NVML_FUNCTION(name) function<decltype(name)>(#name)

namespace shakedown::node {
namespace {

class Nvml {
 public:
  // It is never unloaded, because it may have started threads.
  explicit Nvml(const std::string& library) : handle_(::dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw RunError(fmt::format("cannot load NVML: {}", ::dlerror()));
  }
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  // A GPU that we hold open cannot be reset.
  ~Nvml() {
    if (shut_down_ != nullptr) shut_down_();
  }

  [[nodiscard]] bool is_stand_in() const { return ::dlsym(handle_, "shakedown_simulated") != nullptr; }

  void start() {
    auto* const shut_down = NVML_FUNCTION(nvmlShutdown);
    check(NVML_FUNCTION(nvmlInit_v2)(), "start");
    shut_down_ = shut_down;
  }

  [[nodiscard]] std::string driver_version() const {
    std::array<char, NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE> text{};
    return NVML_FUNCTION(nvmlSystemGetDriverVersion)(text.data(), text.size()) == NVML_SUCCESS ? text.data() : "";
  }

  [[nodiscard]] unsigned count() const {
    unsigned gpus = 0;
    check(NVML_FUNCTION(nvmlDeviceGetCount_v2)(&gpus), "count the GPUs");
    return gpus;
  }

  // Nothing for a GPU that belongs to another job.
  [[nodiscard]] std::optional<GpuState> device(unsigned index) const {
    GpuState gpu{.info = {.index = static_cast<int>(index)}};
    try {
      nvmlDevice_t handle{};
      const nvmlReturn_t opened = NVML_FUNCTION(nvmlDeviceGetHandleByIndex_v2)(index, &handle);
      if (opened == NVML_ERROR_NO_PERMISSION) return std::nullopt;
      check(opened, fmt::format("open GPU {}", index));
      identify(handle, gpu);
      describe(handle, gpu);
    } catch (const RunError& error) {
      gpu.unknown = error.what();
    }
    return gpu;
  }

 private:
  using Text = std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE>;

  template <typename Function>
  Function* function(const char* name) const {
    void* const address = ::dlsym(handle_, name);
    if (address == nullptr) throw RunError(fmt::format("this NVML lacks {}", name));
    return reinterpret_cast<Function*>(address);
  }

  void check(nvmlReturn_t status, const std::string& action) const {
    if (status == NVML_SUCCESS) return;
    throw RunError(fmt::format("NVML cannot {}: {} (error {})", action, NVML_FUNCTION(nvmlErrorString)(status),
                               static_cast<int>(status)));
  }

  void identify(nvmlDevice_t handle, GpuState& gpu) const {
    const std::string action = fmt::format("identify GPU {}", gpu.info.index);
    if (unsigned minor = 0; NVML_FUNCTION(nvmlDeviceGetMinorNumber)(handle, &minor) == NVML_SUCCESS) {
      gpu.minor_number = static_cast<int>(minor);
    }
    nvmlPciInfo_t pci{};
    check(NVML_FUNCTION(nvmlDeviceGetPciInfo_v3)(handle, &pci), action);
    const auto address = normal_pci_address(pci.busId);
    if (!address) throw RunError(fmt::format("NVML cannot {}: it has no PCI address", action));
    gpu.info.pci = *address;
    Text uuid{};
    check(NVML_FUNCTION(nvmlDeviceGetUUID)(handle, uuid.data(), uuid.size()), action);
    gpu.info.uuid = uuid.data();
  }

  // Not every model has all of these.
  void describe(nvmlDevice_t handle, GpuState& gpu) const {
    Text text{};
    if (NVML_FUNCTION(nvmlDeviceGetName)(handle, text.data(), text.size()) == NVML_SUCCESS) gpu.info.name = text.data();
    if (NVML_FUNCTION(nvmlDeviceGetSerial)(handle, text.data(), text.size()) == NVML_SUCCESS) {
      gpu.info.serial = text.data();
    }
    if (nvmlMemory_t memory{}; NVML_FUNCTION(nvmlDeviceGetMemoryInfo)(handle, &memory) == NVML_SUCCESS) {
      gpu.info.memory_bytes = static_cast<std::int64_t>(memory.total);
    }
    unsigned current = 0;
    unsigned pending = 0;
    gpu.mig_enabled = NVML_FUNCTION(nvmlDeviceGetMigMode)(handle, &current, &pending) == NVML_SUCCESS &&
                      current == NVML_DEVICE_MIG_ENABLE;
  }

  void* handle_;
  decltype(nvmlShutdown)* shut_down_ = nullptr;
};

}  // namespace

void query_nvml(const std::string& library, const std::function<void(const GpuInventory&)>& report) {
  Nvml nvml(library);
  GpuInventory inventory{.simulated = nvml.is_stand_in()};
  report(inventory);
  nvml.start();
  inventory.driver_version = nvml.driver_version();
  report(inventory);
  const unsigned count = nvml.count();
  for (unsigned index = 0; index < count; ++index) {
    if (auto gpu = nvml.device(index)) inventory.devices.push_back(std::move(*gpu));
    report(inventory);
  }
}

}  // namespace shakedown::node
