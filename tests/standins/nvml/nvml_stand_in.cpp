// A stand-in for libnvidia-ml.so.1 that refuses what nvml.h says the real one refuses.
//
// $SHAKEDOWN_SIMULATED_GPUS is the number of GPUs, 8 at most and by default. $SHAKEDOWN_SIMULATED_NVML is a script of
// words:
//   FUNCTION=OUTCOME      every call of FUNCTION returns that error number, or does "hang" or "crash"
//   FUNCTION:GPU=OUTCOME  the same, for one GPU index
//   minors=2,3,0,1        the minor number of each GPU, when it is not the index
//   mig:GPU=on            that GPU is in MIG mode

#include <fmt/core.h>
#include <nvml.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>

#include "core/process.hpp"
#include "core/text.hpp"

struct nvmlDevice_st {
  unsigned index;
  unsigned bus;
};

namespace {

using namespace shakedown;

constexpr std::array<nvmlDevice_st, 8> kGpus{
    {{0, 0x18}, {1, 0x2a}, {2, 0x3a}, {3, 0x5d}, {4, 0x9a}, {5, 0xab}, {6, 0xba}, {7, 0xdb}}};

std::atomic<int>& starts() {
  static std::atomic<int> count{0};
  return count;
}

unsigned gpu_count() {
  const std::int64_t wanted = parse_integer(environment_value("SHAKEDOWN_SIMULATED_GPUS")).value_or(kGpus.size());
  return static_cast<unsigned>(std::clamp<std::int64_t>(wanted, 0, kGpus.size()));
}

std::string setting(const std::string& key) {
  for (const std::string& word : split_words(environment_value("SHAKEDOWN_SIMULATED_NVML"))) {
    if (word.starts_with(key + "=")) return word.substr(key.size() + 1);
  }
  return "";
}

nvmlReturn_t scripted(const std::string& key) {
  const std::string outcome = setting(key);
  // SIGKILL leaves no core file and no line in the host's kernel log.
  if (outcome == "crash") ::kill(::getpid(), SIGKILL);
  if (outcome == "hang") {
    while (true) ::pause();
  }
  return static_cast<nvmlReturn_t>(parse_integer(outcome).value_or(NVML_SUCCESS));
}

nvmlReturn_t admit(const char* function, const void* output) {
  if (starts() == 0) return NVML_ERROR_UNINITIALIZED;
  return output == nullptr ? NVML_ERROR_INVALID_ARGUMENT : scripted(function);
}

nvmlReturn_t admit(const char* function, const void* output, const nvmlDevice_st* device) {
  if (const nvmlReturn_t status = admit(function, output); status != NVML_SUCCESS) return status;
  if (std::ranges::none_of(kGpus, [&](const nvmlDevice_st& gpu) { return &gpu == device; })) {
    return NVML_ERROR_INVALID_ARGUMENT;
  }
  return scripted(fmt::format("{}:{}", function, device->index));
}

nvmlReturn_t copy_text(const std::string& text, char* output, unsigned length) {
  if (text.size() >= length) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::copy_n(text.c_str(), text.size() + 1, output);
  return NVML_SUCCESS;
}

std::uint32_t node_hash() {
  std::uint32_t fnv1a = 2166136261U;
  for (const char letter : this_node_name()) fnv1a = (fnv1a ^ static_cast<unsigned char>(letter)) * 16777619U;
  return fnv1a;
}

}  // namespace

// The names are NVML's.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

// Its presence marks every record made with this library as simulated.
void shakedown_simulated() {}

const char* nvmlErrorString(nvmlReturn_t result) {
  switch (result) {
    case NVML_ERROR_DRIVER_NOT_LOADED:
      return "Driver Not Loaded";
    case NVML_ERROR_GPU_IS_LOST:
      return "GPU is lost";
    default:
      return "Simulated Error";
  }
}

nvmlReturn_t nvmlInit_v2() {
  const nvmlReturn_t status = scripted(__func__);
  if (status == NVML_SUCCESS) ++starts();
  return status;
}

nvmlReturn_t nvmlShutdown() {
  if (starts() == 0) return NVML_ERROR_UNINITIALIZED;
  --starts();
  return scripted(__func__);
}

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned length) {
  const nvmlReturn_t status = admit(__func__, version);
  return status != NVML_SUCCESS ? status : copy_text("simulated", version, length);
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* deviceCount) {
  const nvmlReturn_t status = admit(__func__, deviceCount);
  if (status == NVML_SUCCESS) *deviceCount = gpu_count();
  return status;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  const nvmlDevice_st* gpu = index < gpu_count() ? &kGpus.at(index) : nullptr;
  const nvmlReturn_t status = admit(__func__, device, gpu);
  if (status == NVML_SUCCESS) *device = const_cast<nvmlDevice_t>(gpu);
  return status;
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned* minorNumber) {
  if (const nvmlReturn_t status = admit(__func__, minorNumber, device); status != NVML_SUCCESS) return status;
  const Strings minors = split(setting("minors"), ',');
  const std::string minor = device->index < minors.size() ? minors[device->index] : "";
  *minorNumber = static_cast<unsigned>(parse_integer(minor).value_or(device->index));
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  if (const nvmlReturn_t status = admit(__func__, pci, device); status != NVML_SUCCESS) return status;
  *pci = {.bus = device->bus};
  copy_text(fmt::format("0000:{:02X}:00.0", device->bus), pci->busIdLegacy, sizeof pci->busIdLegacy);
  return copy_text(fmt::format("00000000:{:02X}:00.0", device->bus), pci->busId, sizeof pci->busId);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  if (const nvmlReturn_t status = admit(__func__, uuid, device); status != NVML_SUCCESS) return status;
  return copy_text(fmt::format("GPU-{:08x}-0000-4000-8000-{:012x}", node_hash(), device->index), uuid, length);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  const nvmlReturn_t status = admit(__func__, name, device);
  return status != NVML_SUCCESS ? status : copy_text("Simulated GPU", name, length);
}

nvmlReturn_t nvmlDeviceGetSerial(nvmlDevice_t device, char* serial, unsigned length) {
  if (const nvmlReturn_t status = admit(__func__, serial, device); status != NVML_SUCCESS) return status;
  return copy_text(fmt::format("{:010}{:03}", node_hash(), device->index), serial, length);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  constexpr unsigned long long kBytes = 80ULL << 30;
  const nvmlReturn_t status = admit(__func__, memory, device);
  if (status == NVML_SUCCESS) *memory = {.total = kBytes, .free = kBytes};
  return status;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* currentMode, unsigned* pendingMode) {
  if (const nvmlReturn_t status = admit(__func__, currentMode, device); status != NVML_SUCCESS) return status;
  if (pendingMode == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  const bool enabled = setting(fmt::format("mig:{}", device->index)) == "on";
  *currentMode = *pendingMode = enabled ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
  return NVML_SUCCESS;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
