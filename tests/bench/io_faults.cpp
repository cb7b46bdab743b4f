// A preloaded library that makes the file of shakedown-io, and no other, misbehave as $SHAKEDOWN_TEST_IO_FAULT says.

// The fortified headers define these functions inline.
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <string_view>

namespace {

std::atomic<int> data_file = -1;
std::atomic<int> flushes = 0;

bool fault_is(std::string_view name) {
  const char* fault = std::getenv("SHAKEDOWN_TEST_IO_FAULT");
  return fault != nullptr && name == fault;
}

bool strikes(int descriptor, std::string_view name) { return descriptor == data_file && fault_is(name); }

template <typename Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

int fail_with(int error_number) {
  errno = error_number;
  return -1;
}

constexpr std::size_t kShortBytes = 1000;

}  // namespace

extern "C" {

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const bool has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  const bool is_data = std::string_view(path).find("/shakedown-io-") != std::string_view::npos;
  if (is_data && (flags & O_DIRECT) != 0 && fault_is("no-direct")) return fail_with(EINVAL);
  const int descriptor = real<int(const char*, int, ...)>("open")(path, flags, mode);
  if (is_data) data_file = descriptor;
  return descriptor;
}

ssize_t pread(int descriptor, void* bytes, size_t count, off_t offset) {
  while (strikes(descriptor, "hang")) ::pause();
  if (strikes(descriptor, "short")) count = std::min(count, kShortBytes);
  const ssize_t moved = real<ssize_t(int, void*, size_t, off_t)>("pread")(descriptor, bytes, count, offset);
  constexpr off_t kFlippedOffset = 5000;
  if (strikes(descriptor, "flip") && offset <= kFlippedOffset && kFlippedOffset < offset + moved) {
    static_cast<unsigned char*>(bytes)[kFlippedOffset - offset] ^= 1U;
  }
  return moved;
}

ssize_t pwrite(int descriptor, const void* bytes, size_t count, off_t offset) {
  if (strikes(descriptor, "full") && offset > 0) return fail_with(ENOSPC);
  if (strikes(descriptor, "lose-rewrites") && flushes > 0) return static_cast<ssize_t>(count);
  if (strikes(descriptor, "short")) count = std::min(count, kShortBytes);
  return real<ssize_t(int, const void*, size_t, off_t)>("pwrite")(descriptor, bytes, count, offset);
}

int fsync(int descriptor) {
  if (descriptor == data_file) ++flushes;
  if (strikes(descriptor, "failed-flush")) return fail_with(EIO);
  if (strikes(descriptor, "slow-flush")) ::usleep(500'000);
  return real<int(int)>("fsync")(descriptor);
}

int posix_fadvise(int descriptor, off_t offset, off_t length, int advice) noexcept {
  if (strikes(descriptor, "no-eviction")) return 0;
  return real<int(int, off_t, off_t, int)>("posix_fadvise")(descriptor, offset, length, advice);
}

int io_uring_queue_init(unsigned entries, void* ring, unsigned flags) {
  if (fault_is("no-uring")) return -EPERM;
  return real<int(unsigned, void*, unsigned)>("io_uring_queue_init")(entries, ring, flags);
}
}
