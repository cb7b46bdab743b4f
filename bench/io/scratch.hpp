#pragma once

#include <mutex>

#include "bench/harness/watchdog.hpp"
#include "bench/io/engine.hpp"
#include "core/files.hpp"

namespace shakedown::bench::io {

/// One new file in one new folder, and the only things that the benchmark writes to. Both are removed when this is
/// destroyed, or by the watchdog when it ends the rank.
class Scratch {
 public:
  explicit Scratch(Watchdog& watchdog);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  /// Throws RunError, or Unsupported when the file system has no direct I/O.
  OpenFile create(const Path& parent, bool direct);

 private:
  void remove();

  Watchdog& watchdog_;
  std::mutex mutex_;
  bool removed_ = false;
  Path folder_;
  FileDescriptor file_;
};

}  // namespace shakedown::bench::io
