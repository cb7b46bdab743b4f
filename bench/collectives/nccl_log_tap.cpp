#include "bench/collectives/nccl_log_tap.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "core/process.hpp"

namespace shakedown::bench::collectives {
namespace {

void set_variable(const char* name, const std::string& value) { ::setenv(name, value.c_str(), 1); }

/// As NCCL reads NCCL_DEBUG_FILE.
std::string with_host_and_process(const std::string& pattern) {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  const std::string name = host.data();
  return replace_all(replace_all(pattern, "%h", name.substr(0, name.find('.'))), "%p", std::to_string(::getpid()));
}

}  // namespace

NcclLogTap::NcclLogTap() : log_(::memfd_create("nccl-log", MFD_CLOEXEC)) {
  const std::string path = fmt::format("/proc/self/fd/{}", log_.get());
  // NCCL would write to standard output if it could not open the file.
  if (!log_.is_open() || ::access(path.c_str(), W_OK) != 0) return;
  const std::string level = to_lower(environment_value("NCCL_DEBUG"));
  wants_everything_ = level == "info" || level == "trace";
  wants_version_ = !level.empty();
  users_path_ = with_host_and_process(environment_value("NCCL_DEBUG_FILE"));
  if (!wants_everything_) set_variable("NCCL_DEBUG", "INFO");
  set_variable("NCCL_DEBUG_FILE", path);

  // The lines that we need are of the subsystem INIT. Others, such as COLL, would slow every operation.
  const std::string subsystems = environment_value("NCCL_DEBUG_SUBSYS");
  if (!wants_everything_) {
    set_variable("NCCL_DEBUG_SUBSYS", "INIT");
  } else if (!subsystems.empty() && !subsystems.starts_with('^')) {
    set_variable("NCCL_DEBUG_SUBSYS", subsystems + ",INIT");
  }
}

void NcclLogTap::relay() {
  const std::scoped_lock lock(mutex_);
  std::array<char, 4096> piece{};
  for (ssize_t bytes = 0; (bytes = ::pread(log_.get(), piece.data(), piece.size(), offset_)) > 0; offset_ += bytes) {
    unfinished_line_.append(piece.data(), static_cast<std::size_t>(bytes));
    for (std::size_t end = 0; (end = unfinished_line_.find('\n')) != std::string::npos;) {
      const std::string line = unfinished_line_.substr(0, end + 1);
      unfinished_line_.erase(0, end + 1);
      choices_.read(line);
      pass_on(line);
    }
  }
}

analysis::NcclChoices NcclLogTap::choices() {
  relay();
  const std::scoped_lock lock(mutex_);
  return choices_;
}

void NcclLogTap::forget_paths() {
  relay();
  const std::scoped_lock lock(mutex_);
  choices_.paths.clear();
}

void NcclLogTap::pass_on(const std::string& line) {
  if (!wants_everything_ && !(wants_version_ && (contains(line, "NCCL WARN") || contains(line, "NCCL version"))))
    return;
  if (!users_path_.empty()) {
    users_file_ = FileDescriptor(::open(users_path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
    users_path_.clear();
  }
  // A log that cannot be written is no reason to stop measuring.
  [[maybe_unused]] const ssize_t written =
      ::write(users_file_.is_open() ? users_file_.get() : STDERR_FILENO, line.data(), line.size());
}

void limit_nvlink(Nvlink nvlink) {
  if (nvlink == Nvlink::kOn) return;
  set_variable("NCCL_MNNVL_ENABLE", "0");
  if (nvlink == Nvlink::kWithinNodes) return;
  // Without P2P, NCCL would fall back to host memory. PXN reaches a neighbour's NIC over NVLink.
  for (const char* name : {"NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE", "NCCL_PXN_DISABLE"}) set_variable(name, "1");
  set_variable("NCCL_NVLS_ENABLE", "0");
}

}  // namespace shakedown::bench::collectives
