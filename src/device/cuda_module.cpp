#include "device/cuda_module.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include "core/error.hpp"
#include "core/install_paths.hpp"
#include "core/process.hpp"
#include "device/backend.hpp"
#include "device/cuda/entry.hpp"

namespace shakedown::device {
namespace {

Path module_path() {
  const std::string chosen = environment_value("SHAKEDOWN_CUDA_BACKEND");
  std::error_code ignored;
  if (!chosen.empty()) {
    if (std::filesystem::exists(chosen, ignored)) return std::filesystem::absolute(chosen);
    throw RunError(fmt::format("SHAKEDOWN_CUDA_BACKEND names {}, which does not exist", printable(chosen)));
  }
  Path installed = lib_dir() / "backend-cuda.so";
  if (std::filesystem::exists(installed, ignored)) return installed;
  throw RunError(fmt::format("this build has no CUDA back end ({} is missing): build again with nvcc on PATH",
                             installed.string()));
}

}  // namespace

void* cuda_module_symbol(const char* name) {
  const Path path = module_path();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw RunError(fmt::format(
        "cannot load the CUDA back end: {}. The CUDA and NCCL libraries that it was built with must be on this node: "
        "load the site's modules or set LD_LIBRARY_PATH",
        printable(dlerror())));
  }
  // C++ objects cross this boundary, so both sides must come from the same sources.
  auto* module_version =
      reinterpret_cast<decltype(&shakedown_module_version)>(dlsym(library, "shakedown_module_version"));
  if (module_version == nullptr || module_version() != version()) {
    throw RunError(fmt::format("{} is not the CUDA back end of Shakedown {}", printable(path.string()), version()));
  }
  return dlsym(library, name);
}

std::unique_ptr<Backend> load_cuda_backend() {
  auto* create =
      reinterpret_cast<decltype(&shakedown_new_cuda_backend)>(cuda_module_symbol("shakedown_new_cuda_backend"));
  if (create == nullptr) throw RunError("the CUDA back end's module has no entry point");
  return std::unique_ptr<Backend>(create());
}

}  // namespace shakedown::device
