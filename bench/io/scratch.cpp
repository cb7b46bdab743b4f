#include "bench/io/scratch.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "core/error.hpp"

namespace shakedown::bench::io {
namespace {

constexpr const char* kFileName = "data";

}  // namespace

Scratch::Scratch(Watchdog& watchdog) : watchdog_(watchdog) {
  watchdog_.set_clean_up([this] { remove(); });
}

Scratch::~Scratch() {
  remove();
  watchdog_.set_clean_up(nullptr);
}

OpenFile Scratch::create(const Path& parent, bool direct) {
  const std::scoped_lock lock(mutex_);
  if (removed_) throw RunError("the run is ending");
  std::string folder = parent / "shakedown-io-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) throw_errno("cannot make a folder in " + parent.string());
  folder_ = folder;

  const Path path = folder_ / kFileName;
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC | (direct ? O_DIRECT : 0), 0600);
  if (descriptor < 0 && direct && errno == EINVAL) throw Unsupported("this file system has no direct I/O (O_DIRECT)");
  if (descriptor < 0) throw_errno("cannot make " + path.string());
  file_ = FileDescriptor(descriptor);
  return {descriptor, path, direct};
}

void Scratch::remove() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(removed_, true) || folder_.empty()) return;
  ::unlink((folder_ / kFileName).c_str());
  if (::rmdir(folder_.c_str()) == 0 || !file_.is_open()) return;
  // NFS keeps an open file under another name. The main thread may still use the descriptor, so its number must not
  // be freed for another file to take.
  const FileDescriptor nothing(::open("/", O_PATH | O_CLOEXEC));
  ::dup3(nothing.get(), file_.get(), O_CLOEXEC);
  ::rmdir(folder_.c_str());
}

}  // namespace shakedown::bench::io
