// The control path of libibverbs, for the devices mlx5_0 to mlx5_9. Load it through a link: beside that link, a file
// DEVICE.CALL makes the call hang while it holds "hang", or fail with the errno that it holds. Each call that returns
// is added to DEVICE.calls.

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

// Every handle is the name of its device.
const char* names[] = {"mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3", "mlx5_4", "mlx5_5",
                       "mlx5_6", "mlx5_7", "mlx5_8", "mlx5_9", nullptr};

std::string first_word(const std::string& path) {
  char word[16] = "";
  if (std::FILE* file = std::fopen(path.c_str(), "r")) {
    if (std::fscanf(file, "%15s", word) != 1) word[0] = '\0';
    std::fclose(file);
  }
  return word;
}

int outcome_of(const char* call, const void* handle) {
  Dl_info self{};
  ::dladdr(names, &self);
  const std::string link = self.dli_fname;
  const std::string prefix = link.substr(0, link.rfind('/') + 1) + static_cast<const char*>(handle) + '.';
  while (first_word(prefix + call) == "hang") ::usleep(50000);
  if (std::FILE* log = std::fopen((prefix + "calls").c_str(), "a")) {
    std::fprintf(log, "%s\n", call);
    std::fclose(log);
  }
  return errno = std::atoi(first_word(prefix + call).c_str());
}

void* made_by(const char* call, void* handle) { return outcome_of(call, handle) == 0 ? handle : nullptr; }

}  // namespace

extern "C" {

const char** ibv_get_device_list(int*) { return names; }
const char* ibv_get_device_name(void* device) { return static_cast<const char*>(device); }
void* ibv_open_device(void* device) { return made_by(__func__, device); }
void* ibv_alloc_pd(void* context) { return made_by(__func__, context); }
void* ibv_create_cq(void* context, int, void*, void*, int) { return made_by(__func__, context); }
int ibv_destroy_cq(void* queue) { return outcome_of(__func__, queue); }
int ibv_dealloc_pd(void* domain) { return outcome_of(__func__, domain); }
int ibv_close_device(void* context) { return outcome_of(__func__, context) == 0 ? 0 : -1; }

}  // extern "C"
