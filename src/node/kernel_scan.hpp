#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "core/files.hpp"
#include "core/job_record.hpp"

namespace shakedown::node {

/// Valid only during the call that it is given to.
struct FoundEvent {
  const KernelEvent& event;
  /// From 1.
  std::uint64_t line = 0;
  /// Empty when the log does not say.
  std::string_view node;
  std::string_view time;
};

struct ScanTotals {
  std::uint64_t lines = 0;
  /// Lines that hold an Xid's words where a user or another program could have put them, and the first of those.
  std::uint64_t doubtful_lines = 0;
  std::uint64_t first_doubtful_line = 0;
};

/// Calls `visit` for each event in a saved log, in constant memory, and `caught_up` before each wait for more input.
/// docs/kernel-log.md lists the forms that it reads. Throws InputError, naming `name`, for a file that is not text.
ScanTotals scan_log(const FileDescriptor& file, const std::string& name,
                    const std::function<void(const FoundEvent&)>& visit, const std::function<void()>& caught_up = {});

}  // namespace shakedown::node
