#include "node/gpu_inventory.hpp"

#include <memory>
#include <mutex>

#include "core/units.hpp"
#include "node/deadline.hpp"
#include "node/identity.hpp"
#include "node/nvml_calls.hpp"

namespace shakedown::node {
namespace {

// Outlives the call, for a thread that is stuck in the driver.
class Answer {
 public:
  void set(const GpuInventory& inventory) {
    const std::scoped_lock lock(mutex_);
    inventory_ = inventory;
  }
  GpuInventory get() {
    const std::scoped_lock lock(mutex_);
    return inventory_;
  }

 private:
  std::mutex mutex_;
  GpuInventory inventory_;
};

std::size_t count_entries(const Path& folder) {
  std::size_t count = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    ++count;
  }
  return count;
}

}  // namespace

GpuInventory read_gpu_inventory(const std::string& library, double deadline_s, const Path& root) {
  const auto answer = std::make_shared<Answer>();
  bool timed_out = false;
  std::string failure;
  try {
    timed_out = !finishes_within(
        deadline_s, [=] { query_nvml(library, [&](const GpuInventory& so_far) { answer->set(so_far); }); });
    if (timed_out) failure = "NVML gave no answer within " + format_duration(deadline_s);
  } catch (const std::exception& error) {
    failure = error.what();
  }
  GpuInventory inventory = answer->get();
  if (timed_out) inventory.nvml = NvmlStatus::kHung;
  const bool real_hardware = !inventory.simulated && has_gpu_hardware(root / "sys/bus/pci/devices");
  // Some virtual machines hide their PCI devices, and still have the driver.
  const std::size_t driver_gpus = inventory.simulated ? 0 : count_entries(root / "proc/driver/nvidia/gpus");
  const bool nvml_started = timed_out || !inventory.driver_version.empty();
  if (inventory.simulated || real_hardware || driver_gpus > 0 || nvml_started) inventory.unknown = failure;
  inventory.has_uncounted_gpus = driver_gpus > inventory.devices.size();
  return inventory;
}

}  // namespace shakedown::node
