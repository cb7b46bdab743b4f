#include "node/nvml_calls.hpp"

#include <fmt/core.h>

#include <array>
#include <map>

#include "node/nvml_library.hpp"
#include "node/nvml_readings.hpp"

namespace shakedown::node {
namespace {

// Empty when the call fails: not every model has a serial number, for one.
template <typename Function, typename... Device>
std::string nvml_text(const NvmlLibrary& nvml, NvmlFunction<Function> function, Device... device) {
  std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE> text{};
  return nvml.call(function, device..., text.data(), unsigned{text.size()}) == NVML_SUCCESS ? text.data() : "";
}

std::string uuid_of(const NvmlLibrary& nvml, nvmlDevice_t device, const std::string& action) {
  std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE> uuid{};
  nvml.check(nvml.call(NVML_FUNCTION(nvmlDeviceGetUUID), device, uuid.data(), unsigned{uuid.size()}), action);
  return uuid.data();
}

// All of them or none, since Slurm numbers them by their place.
std::vector<MigSlice> slices_of(const NvmlLibrary& nvml, nvmlDevice_t device, int gpu_index) {
  const std::string action = fmt::format("list the MIG slices of GPU {}", gpu_index);
  unsigned places = 0;
  nvml.check(nvml.call(NVML_FUNCTION(nvmlDeviceGetMaxMigDeviceCount), device, &places), action);
  std::vector<MigSlice> slices;
  for (unsigned place = 0; place < places; ++place) {
    nvmlDevice_t slice{};
    const nvmlReturn_t found = nvml.call(NVML_FUNCTION(nvmlDeviceGetMigDeviceHandleByIndex), device, place, &slice);
    if (found == NVML_ERROR_NOT_FOUND) continue;
    nvml.check(found, action);
    unsigned gpu_instance = 0;
    unsigned compute_instance = 0;
    nvml.check(nvml.call(NVML_FUNCTION(nvmlDeviceGetGpuInstanceId), slice, &gpu_instance), action);
    nvml.check(nvml.call(NVML_FUNCTION(nvmlDeviceGetComputeInstanceId), slice, &compute_instance), action);
    slices.push_back({.uuid = uuid_of(nvml, slice, action),
                      .gpu_instance = static_cast<int>(gpu_instance),
                      .compute_instance = static_cast<int>(compute_instance)});
  }
  return slices;
}

void identify(const NvmlLibrary& nvml, nvmlDevice_t device, GpuState& gpu) {
  const std::string action = fmt::format("identify GPU {}", gpu.info.index);
  if (unsigned minor = 0; nvml.call(NVML_FUNCTION(nvmlDeviceGetMinorNumber), device, &minor) == NVML_SUCCESS) {
    gpu.minor_number = static_cast<int>(minor);
  }
  gpu.info.pci = nvml.pci_address(device, action);
  gpu.info.uuid = uuid_of(nvml, device, action);
  gpu.info.name = nvml_text(nvml, NVML_FUNCTION(nvmlDeviceGetName), device);
  gpu.info.serial = nvml_text(nvml, NVML_FUNCTION(nvmlDeviceGetSerial), device);
  gpu.info.vbios = nvml_text(nvml, NVML_FUNCTION(nvmlDeviceGetVbiosVersion), device);
  if (nvmlMemory_t memory{}; nvml.call(NVML_FUNCTION(nvmlDeviceGetMemoryInfo), device, &memory) == NVML_SUCCESS) {
    gpu.info.memory_bytes = static_cast<std::int64_t>(memory.total);
  }
  unsigned current = 0;
  unsigned pending = 0;
  gpu.mig_enabled = nvml.call(NVML_FUNCTION(nvmlDeviceGetMigMode), device, &current, &pending) == NVML_SUCCESS &&
                    current == NVML_DEVICE_MIG_ENABLE;
  try {
    if (gpu.mig_enabled) gpu.info.mig_slices = slices_of(nvml, device, gpu.info.index);
  } catch (const NvmlError& error) {
    gpu.failed_calls.emplace_back(error.what());
  }
}

class Query {
 public:
  Query(const std::string& library, const Path& root, GpuInventory& inventory, NvmlProgress& progress)
      : inventory_(inventory),
        progress_(progress),
        nvml_(library, root, [this](const char* function) { progress_.calling(function, current_gpu_); }) {}

  void list_gpus() {
    inventory_.simulated = nvml_.is_stand_in();
    progress_.set(inventory_);
    nvml_.start();
    inventory_.driver_version = nvml_text(nvml_, NVML_FUNCTION(nvmlSystemGetDriverVersion));
    progress_.set(inventory_);
    const unsigned count = nvml_.count_gpus();
    for (unsigned index = 0; index < count; ++index) add_gpu(index);
    current_gpu_.reset();
  }

  void read_gpus(const std::set<int>& chosen) {
    for (GpuState& gpu : inventory_.devices) {
      if (!chosen.contains(gpu.info.index) || !devices_.contains(gpu.info.index)) continue;
      current_gpu_ = gpu.info.index;
      take_readings(nvml_, devices_.at(gpu.info.index), inventory_.driver_version, gpu);
      progress_.set(inventory_);
    }
    current_gpu_.reset();
  }

 private:
  void add_gpu(unsigned index) {
    GpuState gpu{.info = {.index = static_cast<int>(index)}};
    current_gpu_ = gpu.info.index;
    try {
      nvmlDevice_t device{};
      const nvmlReturn_t opened = nvml_.call(NVML_FUNCTION(nvmlDeviceGetHandleByIndex_v2), index, &device);
      // It belongs to another job.
      if (opened == NVML_ERROR_NO_PERMISSION) return;
      nvml_.check(opened, fmt::format("open GPU {}", index));
      devices_[gpu.info.index] = device;
      identify(nvml_, device, gpu);
    } catch (const NvmlError& error) {
      gpu.unknown = error.what();
      gpu.lost = error.status == NVML_ERROR_GPU_IS_LOST;
      gpu.reset_required = error.status == NVML_ERROR_RESET_REQUIRED;
    }
    inventory_.devices.push_back(std::move(gpu));
    progress_.set(inventory_);
  }

  GpuInventory& inventory_;
  NvmlProgress& progress_;
  std::optional<int> current_gpu_;
  std::map<int, nvmlDevice_t> devices_;
  NvmlLibrary nvml_;
};

}  // namespace

void query_nvml(const std::string& library, const Path& root, const GpuChoice& choose, NvmlProgress& progress) {
  GpuInventory inventory;
  try {
    Query query(library, root, inventory, progress);
    query.list_gpus();
    query.read_gpus(choose(inventory));
  } catch (const NvmlError& error) {
    inventory.nvml = error.status == NVML_ERROR_LIBRARY_NOT_FOUND ? NvmlStatus::kAbsent : NvmlStatus::kFailed;
    inventory.nvml_error = error.status;
    inventory.unknown = error.what();
    progress.set(inventory);
  }
}

}  // namespace shakedown::node
