#pragma once

#include <sys/types.h>

#include <mutex>
#include <string>

#include "analysis/nccl_log.hpp"
#include "bench/collectives/layout.hpp"
#include "core/files.hpp"

namespace shakedown::bench::collectives {

/// Has NCCL log to a file in memory, and reads there which paths it chose. What the user's NCCL_DEBUG asked for is
/// passed on, to their NCCL_DEBUG_FILE or to standard error.
class NcclLogTap {
 public:
  /// Sets NCCL's variables, so it must come before any thread starts.
  NcclLogTap();

  /// Reads what is new. Any thread may call it.
  void relay();
  analysis::NcclChoices choices();
  /// For a new communicator.
  void forget_paths();

 private:
  void pass_on(const std::string& line);

  FileDescriptor log_;
  bool wants_everything_ = false;
  bool wants_version_ = false;
  std::string users_path_;
  FileDescriptor users_file_;
  std::mutex mutex_;
  off_t offset_ = 0;
  std::string unfinished_line_;
  analysis::NcclChoices choices_;
};

/// Sets NCCL's variables, so it too must come before any thread starts.
void limit_nvlink(Nvlink nvlink);

}  // namespace shakedown::bench::collectives
