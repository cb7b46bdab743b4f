#include "node/nvml_library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include "node/identity.hpp"

namespace shakedown::node {
namespace {

constexpr const char* kStandInMark = "shakedown_simulated";

}  // namespace

// Binding lazily admits libraries with symbols that nothing defines, as NVIDIA's own mock has.
NvmlLibrary::NvmlLibrary(const std::string& library, const Path& root, std::function<void(const char*)> on_call)
    : handle_(::dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL)), on_call_(std::move(on_call)) {
  if (handle_ == nullptr) {
    throw NvmlError(fmt::format("cannot load NVML: {}", ::dlerror()), NVML_ERROR_LIBRARY_NOT_FOUND);
  }
  if (void* const mark = ::dlsym(handle_, kStandInMark)) reinterpret_cast<void (*)(const char*)>(mark)(root.c_str());
}

NvmlLibrary::~NvmlLibrary() {
  if (started_) call(NVML_FUNCTION(nvmlShutdown));
}

bool NvmlLibrary::is_stand_in() const { return ::dlsym(handle_, kStandInMark) != nullptr; }

void NvmlLibrary::start() {
  for (const char* name : {"nvmlShutdown", "nvmlInit_v2"}) {
    if (::dlsym(handle_, name) != nullptr) continue;
    throw NvmlError(fmt::format("this NVML lacks {}", name), NVML_ERROR_FUNCTION_NOT_FOUND);
  }
  check(call(NVML_FUNCTION(nvmlInit_v2)), "start");
  started_ = true;
}

unsigned NvmlLibrary::count_gpus() const {
  unsigned gpus = 0;
  check(call(NVML_FUNCTION(nvmlDeviceGetCount_v2), &gpus), "count the GPUs");
  return gpus;
}

std::string NvmlLibrary::pci_address(nvmlDevice_t device, const std::string& action) const {
  nvmlPciInfo_t pci{};
  check(call(NVML_FUNCTION(nvmlDeviceGetPciInfo_v3), device, &pci), action);
  if (auto address = normal_pci_address(pci.busId)) return *address;
  throw NvmlError(fmt::format("NVML cannot {}: it has no PCI address", action), NVML_ERROR_UNKNOWN);
}

std::string NvmlLibrary::explain(nvmlReturn_t status) const {
  auto* const wording = reinterpret_cast<decltype(nvmlErrorString)*>(::dlsym(handle_, "nvmlErrorString"));
  const char* const text = wording == nullptr ? nullptr : wording(status);
  return fmt::format("{} (error {})", text == nullptr ? "it failed" : text, static_cast<int>(status));
}

void NvmlLibrary::check(nvmlReturn_t status, const std::string& action) const {
  if (status != NVML_SUCCESS) throw NvmlError(fmt::format("NVML cannot {}: {}", action, explain(status)), status);
}

void* NvmlLibrary::prepare(const char* name) const {
  if (on_call_) on_call_(name);
  return ::dlsym(handle_, name);
}

}  // namespace shakedown::node
