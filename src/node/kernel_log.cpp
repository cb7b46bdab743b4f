#include "node/kernel_log.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "core/error.hpp"
#include "core/time.hpp"
#include "node/identity.hpp"

namespace shakedown::node {
namespace {

constexpr std::size_t kRecordsPerBatch = 4096;
constexpr std::uint64_t kBytesPerBatch = std::uint64_t{1} << 20;

struct OpenLog {
  FileDescriptor file;
  bool is_device = false;
  std::string stream;
  std::uint64_t size_bytes = 0;
};

// The log's clock is not corrected as the monotonic one is. An age that their drift could explain is taken for none, so
// that a new fault never seems older than a repair.
double logged_unix_s(const KmsgRecord& record) {
  constexpr double kMaxDrift = 500e-6;
  const double uptime_s = monotonic_time_s();
  const double age_s = uptime_s - static_cast<double>(record.since_boot_us) / 1e6;
  return unix_time_s() - (age_s > 1 + uptime_s * kMaxDrift ? age_s : 0);
}

OpenLog open_log(const Path& path) {
  FileDescriptor file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status {};
  if (!file.is_open() || ::fstat(file.get(), &status) != 0) throw_errno("cannot read the kernel log " + path.string());
  const bool is_device = S_ISCHR(status.st_mode);
  if (!is_device && !S_ISREG(status.st_mode)) {
    throw RunError(fmt::format("the kernel log {} is neither a device nor a plain file", path.string()));
  }
  return {.file = std::move(file),
          .is_device = is_device,
          .stream = is_device ? boot_id() : fmt::format("inode {}", status.st_ino),
          .size_bytes = static_cast<std::uint64_t>(status.st_size)};
}

}  // namespace

LogPosition KernelLog::end_of(const Path& path) {
  OpenLog log = open_log(path);
  if (!log.is_device) return {.stream = log.stream, .next = log.size_bytes};
  // Seeking to the end of /dev/kmsg would not tell the sequence number.
  KernelLog reader(std::move(log.file), {.stream = log.stream});
  reader.path_ = path;
  while (reader.read().more) {
  }
  if (reader.position().next == 0) throw RunError(fmt::format("{} holds no kernel messages", path.string()));
  return reader.position();
}

LogPosition KernelLog::resume_at(const Path& path, const LogPosition& saved) {
  const OpenLog log = open_log(path);
  return log.stream == saved.stream ? saved : LogPosition{.stream = log.stream};
}

KernelLog::KernelLog(const Path& path, LogPosition from, EventScope scope)
    : path_(path), position_(std::move(from)), parser_(scope) {
  OpenLog log = open_log(path);
  if (!log.is_device) return;
  if (log.stream != position_.stream) throw RunError("the node rebooted, which emptied its kernel log");
  records_ = std::move(log.file);
}

KernelLog::KernelLog(FileDescriptor records, LogPosition from, EventScope scope)
    : path_("the source"), records_(std::move(records)), position_(std::move(from)), parser_(scope) {}

LogBatch KernelLog::read() { return records_.is_open() ? read_records() : read_lines(); }

LogBatch KernelLog::read_records() {
  LogBatch batch;
  std::array<char, 16384> buffer{};
  for (std::size_t reads = 0; reads < kRecordsPerBatch; ++reads) {
    const ssize_t size = ::read(records_.get(), buffer.data(), buffer.size());
    if (size < 0 && errno == EAGAIN) return batch;
    // EPIPE is an overrun. The next sequence number shows whether it cost us anything.
    if (size < 0 && (errno == EPIPE || errno == EINTR)) continue;
    if (size < 0) throw_errno("cannot read the kernel log " + path_.string());
    const auto record = parse_kmsg_record({buffer.data(), static_cast<std::size_t>(size)});
    // Containers often have /dev/null or a console in the place of /dev/kmsg.
    if (!record) throw RunError(fmt::format("{} does not give kernel records", path_.string()));
    if (record->sequence < position_.next) continue;
    if (record->sequence > position_.next) batch.gap = "the kernel log overran, and messages were lost";
    position_.next = record->sequence + 1;
    if (auto event = parser_.parse_record(*record)) {
      batch.events.push_back({std::move(*event), record->sequence, logged_unix_s(*record)});
    }
  }
  batch.more = true;
  return batch;
}

LogBatch KernelLog::read_lines() {
  LogBatch batch;
  const OpenLog log = open_log(path_);
  if (log.stream != position_.stream || log.size_bytes < position_.next) {
    batch.gap = fmt::format("the kernel log {} was replaced or cut short", path_.string());
    position_ = {.stream = log.stream};
  }
  std::string block(std::min(log.size_bytes - position_.next, kBytesPerBatch), '\0');
  const ssize_t size = ::pread(log.file.get(), block.data(), block.size(), static_cast<off_t>(position_.next));
  if (size < 0) throw_errno("cannot read the kernel log " + path_.string());
  std::string_view rest(block.data(), static_cast<std::size_t>(size));
  batch.more = rest.size() == kBytesPerBatch;
  // A line without its newline is still being written, and waits for the next read.
  for (std::size_t length = 0; (length = rest.find('\n')) != std::string_view::npos; rest.remove_prefix(length + 1)) {
    auto event = std::exchange(inside_long_line_, false) ? std::nullopt : parser_.parse_line(rest.substr(0, length));
    if (event) batch.events.push_back({std::move(*event), position_.next, unix_time_s()});
    position_.next += length + 1;
  }
  if (rest.size() == kBytesPerBatch) {
    position_.next += rest.size();
    inside_long_line_ = true;
  }
  return batch;
}

}  // namespace shakedown::node
