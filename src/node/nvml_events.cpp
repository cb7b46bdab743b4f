#include "node/nvml_events.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>

#include "node/nvml_library.hpp"

namespace shakedown::node {
namespace {

constexpr std::size_t kEventsPerWait = 1024;
constexpr unsigned long long kUnknownXid = 999;
constexpr unsigned kNoInstance = std::numeric_limits<unsigned>::max();
constexpr double kLongestWaitMs = 3'600'000;

}  // namespace

struct NvmlEvents::State {
  State(const std::string& library, const Path& root) : nvml(library, root) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (set != nullptr) nvml.call(NVML_FUNCTION(nvmlEventSetFree), set);
  }

  void watch(unsigned index) {
    const std::string action = fmt::format("watch GPU {}", index);
    nvmlDevice_t device{};
    nvml.check(nvml.call(NVML_FUNCTION(nvmlDeviceGetHandleByIndex_v2), index, &device), action);
    // A GPU that has just been lost can no longer be asked.
    std::string address = nvml.pci_address(device, action);
    const unsigned long long types = nvmlEventTypeXidCriticalError;
    nvml.check(nvml.call(NVML_FUNCTION(nvmlDeviceRegisterEvents), device, types, set), action);
    addresses[device] = std::move(address);
  }

  [[nodiscard]] KernelEvent event_of(const nvmlEventData_t& data) const {
    KernelEvent event{.kind = "xid", .text = "NVML reported an Xid without its number"};
    if (data.eventData != kUnknownXid) {
      event.code = static_cast<int>(data.eventData);
      event.text = fmt::format("NVML reported Xid {}", data.eventData);
    }
    if (const auto found = addresses.find(data.device); found != addresses.end()) event.pci = found->second;
    if (data.gpuInstanceId != kNoInstance) event.gpu_instance = static_cast<int>(data.gpuInstanceId);
    return event;
  }

  NvmlLibrary nvml;
  nvmlEventSet_t set = nullptr;
  std::map<nvmlDevice_t, std::string> addresses;
};

NvmlEvents::NvmlEvents(const std::string& library, const Path& root) : state_(std::make_unique<State>(library, root)) {
  NvmlLibrary& nvml = state_->nvml;
  nvml.start();
  nvml.check(nvml.call(NVML_FUNCTION(nvmlEventSetCreate), &state_->set), "watch for events");
  std::string failure = "NVML shows no GPU";
  for (unsigned index = 0, count = nvml.count_gpus(); index < count; ++index) {
    try {
      state_->watch(index);
    } catch (const NvmlError& error) {
      failure = error.what();
    }
  }
  if (state_->addresses.empty()) throw RunError(failure);
}

NvmlEvents::~NvmlEvents() = default;

std::vector<KernelEvent> NvmlEvents::wait(double timeout_s) {
  std::vector<KernelEvent> events;
  auto timeout_ms = static_cast<unsigned>(std::clamp(timeout_s * 1000, 0.0, kLongestWaitMs));
  for (; events.size() < kEventsPerWait; timeout_ms = 0) {
    nvmlEventData_t data{};
    const nvmlReturn_t status = state_->nvml.call(NVML_FUNCTION(nvmlEventSetWait_v2), state_->set, &data, timeout_ms);
    // A failure must not cost the events before it. The next wait meets it again.
    if (status == NVML_ERROR_TIMEOUT || (status != NVML_SUCCESS && !events.empty())) break;
    state_->nvml.check(status, "wait for events");
    if (data.eventType != nvmlEventTypeXidCriticalError) break;
    events.push_back(state_->event_of(data));
  }
  return events;
}

bool NvmlEvents::is_simulated() const { return state_->nvml.is_stand_in(); }

}  // namespace shakedown::node
