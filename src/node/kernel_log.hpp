#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/files.hpp"
#include "node/kernel_events.hpp"

namespace shakedown::node {

/// A place in a kernel log, which stays valid in another process.
struct LogPosition {
  /// The boot id for /dev/kmsg, and the inode for a plain file.
  std::string stream;
  /// The next sequence number, or the next byte.
  std::uint64_t next = 0;
  bool operator==(const LogPosition&) const = default;
};

struct LoggedEvent {
  KernelEvent event;
  /// Comparable with LogPosition::next.
  std::uint64_t position = 0;
  /// When it was logged, as near as the kernel's clock tells. For a plain file, when it was read.
  double time_unix_s = 0;
};

struct LogBatch {
  std::vector<LoggedEvent> events;
  /// Why messages were missed. Empty when none were.
  std::string gap;
  /// The batch ended at its size limit, and not at the end of the log.
  bool more = false;
};

/// Follows /dev/kmsg, or a plain file to which lines are appended. It never waits for a message.
class KernelLog {
 public:
  /// Where the next message will be. Throws RunError.
  static LogPosition end_of(const Path& path);

  /// Where a reader that stopped at `saved` goes on: there, or at the start of the boot if the node has rebooted or
  /// nothing was saved. Throws RunError.
  static LogPosition resume_at(const Path& path, const LogPosition& saved);

  /// Throws RunError.
  KernelLog(const Path& path, LogPosition from, EventScope scope = EventScope::kNvidia);
  /// Reads a source that does not block and gives one /dev/kmsg record a read.
  KernelLog(FileDescriptor records, LogPosition from, EventScope scope = EventScope::kNvidia);

  /// The events since the last call, a bounded number at a time. Throws RunError.
  LogBatch read();
  [[nodiscard]] const LogPosition& position() const { return position_; }
  /// For poll(2). It is -1 for a plain file, which is to be watched with inotify or read at intervals.
  [[nodiscard]] int descriptor() const { return records_.get(); }

 private:
  LogBatch read_records();
  LogBatch read_lines();

  Path path_;
  /// Open for /dev/kmsg only: a plain file is opened for each read, in case it was replaced.
  FileDescriptor records_;
  LogPosition position_;
  EventParser parser_;
  bool inside_long_line_ = false;
};

}  // namespace shakedown::node
