#include "node/verbs_probe.hpp"

#include <dlfcn.h>

#include <cerrno>

namespace shakedown::node {
namespace {

// Every handle is opaque here, so the build needs neither libibverbs nor its header.
class Verbs {
 public:
  explicit Verbs(const std::string& library) : library_(::dlopen(library.c_str(), RTLD_NOW)) {}

  template <typename... Arguments>
  void* make(const char* name, Arguments... arguments) {
    errno = 0;
    void* handle = call<void*>(name, arguments...);
    if (handle == nullptr) note_failure(name, errno);
    return handle;
  }

  void destroy(const char* name, void* handle) {
    if (handle == nullptr) return;
    // ibv_close_device returns -1, and the others their errno.
    if (const int status = call<int>(name, handle); status != 0) note_failure(name, status < 0 ? errno : status);
  }

  template <typename Result, typename... Arguments>
  Result call(const char* name, Arguments... arguments) {
    void* function = library_ == nullptr ? nullptr : ::dlsym(library_, name);
    if (function != nullptr) return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
    note_failure("loading libibverbs", 0);
    return Result{};
  }

  void note_failure(const std::string& name, int error) {
    if (answer.failed_call.empty()) answer = {name, error};
  }

  VerbsAnswer answer;

 private:
  void* library_;
};

void* find_device(Verbs& verbs, const std::string& wanted) {
  auto** devices = static_cast<void**>(verbs.make("ibv_get_device_list", static_cast<int*>(nullptr)));
  for (; devices != nullptr && *devices != nullptr; ++devices) {
    const char* name = verbs.call<const char*>("ibv_get_device_name", *devices);
    if (name != nullptr && wanted == name) return *devices;
  }
  verbs.note_failure("finding the device among libibverbs' providers", 0);
  return nullptr;
}

}  // namespace

VerbsAnswer probe_verbs(const std::string& library, const std::string& device) {
  Verbs verbs(library);
  void* found = find_device(verbs, device);
  void* context = found == nullptr ? nullptr : verbs.make("ibv_open_device", found);
  if (context == nullptr) return verbs.answer;
  void* const none = nullptr;
  void* domain = verbs.make("ibv_alloc_pd", context);
  void* queue = domain == nullptr ? nullptr : verbs.make("ibv_create_cq", context, 1, none, none, 0);
  verbs.destroy("ibv_destroy_cq", queue);
  verbs.destroy("ibv_dealloc_pd", domain);
  verbs.destroy("ibv_close_device", context);
  return verbs.answer;
}

}  // namespace shakedown::node
