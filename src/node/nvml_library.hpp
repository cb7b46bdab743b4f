#pragma once

// Includes nvml.h: only for the files that make NVML calls.

#include <nvml.h>

#include <functional>
#include <string>

#include "core/error.hpp"
#include "core/files.hpp"

// Older drivers have only the calls that newer headers deprecate.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

// A function under the name that gives it its type. Write the version suffix: the plain names are macros.
#define NVML_FUNCTION(name) \
  NvmlFunction<decltype(name)> { #name }

namespace shakedown::node {

template <typename Function>
struct NvmlFunction {
  const char* name;
};

struct NvmlError : RunError {
  NvmlError(const std::string& what, nvmlReturn_t returned) : RunError(what), status(returned) {}
  nvmlReturn_t status;
};

/// NVML, loaded at run time. It is never unloaded, because it may have started threads.
class NvmlLibrary {
 public:
  /// Throws NvmlError. `on_call` learns each function's name before it runs. A stand-in finds its script under `root`.
  NvmlLibrary(const std::string& library, const Path& root, std::function<void(const char*)> on_call = {});
  NvmlLibrary(const NvmlLibrary&) = delete;
  NvmlLibrary& operator=(const NvmlLibrary&) = delete;
  /// Shuts it down: a GPU that we hold open cannot be reset.
  ~NvmlLibrary();

  [[nodiscard]] bool is_stand_in() const;
  /// These three throw NvmlError.
  void start();
  [[nodiscard]] unsigned count_gpus() const;
  [[nodiscard]] std::string pci_address(nvmlDevice_t device, const std::string& action) const;

  /// A function that this driver lacks answers NVML_ERROR_FUNCTION_NOT_FOUND.
  template <typename Function, typename... Arguments>
  nvmlReturn_t call(NvmlFunction<Function> function, Arguments... arguments) const {
    void* const address = prepare(function.name);
    return address == nullptr ? NVML_ERROR_FUNCTION_NOT_FOUND : reinterpret_cast<Function*>(address)(arguments...);
  }

  /// Such as "GPU is lost (error 15)".
  [[nodiscard]] std::string explain(nvmlReturn_t status) const;
  /// Throws NvmlError("NVML cannot <action>: ...") for anything but success.
  void check(nvmlReturn_t status, const std::string& action) const;

 private:
  void* prepare(const char* name) const;

  void* handle_;
  std::function<void(const char*)> on_call_;
  bool started_ = false;
};

}  // namespace shakedown::node
