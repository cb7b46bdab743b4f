// The stand-in's events: each word xid:GPU=CODE[/GPU_INSTANCE] that is added to the script after a set was made.

#include <algorithm>
#include <set>

#include "core/time.hpp"
#include "tests/standins/nvml/machine.hpp"

struct nvmlEventSet_st {
  std::set<unsigned> gpus;
  std::size_t xids_seen = 0;
};

using namespace shakedown;
using namespace shakedown::stand_in;

namespace {

constexpr std::string_view kXidWord = "xid:";
constexpr unsigned kNoInstance = ~0U;
constexpr double kPollS = 0.1;

Strings scripted_xids() {
  Strings xids;
  for (const std::string& word : script_words()) {
    if (word.starts_with(kXidWord)) xids.push_back(word.substr(kXidWord.size()));
  }
  return xids;
}

bool take_event(nvmlEventSet_st& set, nvmlEventData_t& data) {
  const Strings xids = scripted_xids();
  set.xids_seen = std::min(set.xids_seen, xids.size());
  while (set.xids_seen < xids.size()) {
    const Strings parts = split(replace_all(xids[set.xids_seen++], "=", "/"), '/');
    const auto number = [&](std::size_t place) {
      return static_cast<unsigned>(place < parts.size() ? parse_integer(parts[place]).value_or(-1) : -1);
    };
    if (!set.gpus.contains(number(0))) continue;
    data = {.device = gpu_numbered(number(0)),
            .eventType = nvmlEventTypeXidCriticalError,
            .eventData = number(1),
            .gpuInstanceId = number(2),
            .computeInstanceId = kNoInstance};
    return true;
  }
  return false;
}

}  // namespace

// The names are NVML's.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t* set) {
  const nvmlReturn_t status = admit(__func__, set);
  if (status == NVML_SUCCESS) *set = new nvmlEventSet_st{.xids_seen = scripted_xids().size()};
  return status;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long eventTypes, nvmlEventSet_t set) {
  const nvmlReturn_t status = admit(__func__, set, device);
  if (status == NVML_SUCCESS && (eventTypes & nvmlEventTypeXidCriticalError) != 0) set->gpus.insert(device->number);
  return status;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t* data, unsigned timeoutms) {
  if (set == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  const double end_s = monotonic_time_s() + timeoutms / 1e3;
  while (true) {
    if (const nvmlReturn_t status = admit(__func__, data); status != NVML_SUCCESS) return status;
    if (take_event(*set, *data)) return NVML_SUCCESS;
    const double left_s = end_s - monotonic_time_s();
    if (left_s <= 0) return NVML_ERROR_TIMEOUT;
    sleep_for_s(std::min(left_s, kPollS));
  }
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
  const nvmlReturn_t status = admit(__func__, set);
  if (status == NVML_SUCCESS) delete set;
  return status;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
