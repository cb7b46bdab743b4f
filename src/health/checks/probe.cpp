#include "health/checks/probe.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <limits>

#include "core/error.hpp"
#include "core/time.hpp"
#include "core/units.hpp"
#include "node/sysfs.hpp"

namespace shakedown::health {
namespace {

constexpr double kLockPollS = 0.02;
constexpr double kKillAfterS = 300;
// The first byte of what a child writes.
constexpr char kAnswer = '+';
constexpr char kThrown = '-';

// Closed when it cannot be made, as on a full disk, which is no reason to stop checking.
FileDescriptor open_lock(const hook::TrustedFolder* locks, const std::string& name) {
  constexpr std::size_t kLongestName = 200;
  try {
    if (locks == nullptr) return {};
    const std::string tail = name.substr(name.size() - std::min(name.size(), kLongestName));
    return locks->open_file(replace_all(tail, "/", "%") + ".lock", O_RDWR | O_CREAT);
  } catch (const RunError&) {
    return {};
  }
}

bool is_held_by_another(const FileDescriptor& lock) {
  return lock.is_open() && ::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

double age_s(const FileDescriptor& lock) {
  struct stat status {};
  ::fstat(lock.get(), &status);
  return unix_time_s() - static_cast<double>(status.st_mtim.tv_sec) - static_cast<double>(status.st_mtim.tv_nsec) / 1e9;
}

std::string holder_of(const FileDescriptor& lock) {
  std::array<char, 16> text{};
  const ssize_t count = ::pread(lock.get(), text.data(), text.size(), 0);
  return std::string(trim({text.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))}));
}

// A child that may never end must hold none of its parent's locks, pipes or signal handlers.
void detach_from_parent(const FileDescriptor& lock, int pipe) {
  const int nothing = ::open("/dev/null", O_RDWR);
  for (const std::string& name : node::names_in("/proc/self/fd")) {
    const int descriptor = static_cast<int>(parse_integer(name).value_or(-1));
    if (descriptor == lock.get() || descriptor == pipe || descriptor == nothing) continue;
    descriptor <= STDERR_FILENO ? ::dup2(nothing, descriptor) : ::close(descriptor);
  }
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  for (const int number : {SIGALRM, SIGTERM, SIGINT, SIGHUP, SIGCHLD}) std::signal(number, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  const std::string pid = fmt::format("{:<15}\n", ::getpid());
  [[maybe_unused]] const ssize_t written = ::pwrite(lock.get(), pid.data(), pid.size(), 0);
}

[[noreturn]] void work_and_reply(FileDescriptor lock, FileDescriptor pipe, const std::function<Probe::Reply()>& work) {
  std::string message;
  bool stuck = false;
  try {
    const Probe::Reply reply = work();
    message = kAnswer + reply.text;
    stuck = reply.leaves_thread_stuck;
  } catch (const std::exception& error) {
    message = kThrown + std::string(error.what());
  }
  if (!stuck) lock.close();
  try {
    // The last byte tells a whole reply from one that a crash cut short.
    write_all(pipe, message + '\0', "the probe's pipe");
  } catch (const RunError&) {
    // The parent has stopped waiting.
  }
  pipe.close();
  if (stuck) a_thread_ends_within(std::numeric_limits<double>::infinity());
  ::_exit(0);
}

}  // namespace

Probe::Probe(const hook::TrustedFolder* locks, const std::string& name, Limits limits,
             const std::function<Reply()>& work)
    : limits_(limits) {
  FileDescriptor lock = open_lock(locks, name);
  // The holder may only just have started, for another caller.
  for (double waited_s = 0; is_held_by_another(lock); waited_s += kLockPollS) {
    if (waited_s > 0 && std::max(age_s(lock), waited_s) >= limits.deadline_s) {
      refusal_ = {.why = fmt::format("process {} has waited {} for an answer", holder_of(lock),
                                     format_duration(std::max(age_s(lock), waited_s))),
                  .hung = true};
      return;
    }
    sleep_for_s(kLockPollS);
  }
  if (lock.is_open()) ::futimens(lock.get(), nullptr);
  std::array<int, 2> ends{-1, -1};
  const bool has_pipe = ::pipe2(ends.data(), O_CLOEXEC) == 0;
  pipe_ = FileDescriptor(ends[0]);
  FileDescriptor write_end(ends[1]);
  started_s_ = monotonic_time_s();
  child_ = has_pipe ? ::fork() : -1;
  if (child_ < 0) refusal_ = {.why = "cannot start a process: " + errno_text(errno)};
  if (child_ != 0) return;
  detach_from_parent(lock, write_end.get());
  if (limits.may_be_killed) ::alarm(static_cast<unsigned>(kKillAfterS + limits.deadline_s));
  work_and_reply(std::move(lock), std::move(write_end), work);
}

Reading<std::string> Probe::wait() {
  if (child_ < 0) return refusal_;
  // The last wait is a real one: if the whole machine was paused, the child has had no time either.
  constexpr double kLastWaitS = 0.5;
  constexpr double kLongestPollS = 3600;
  std::string message;
  while (!message.ends_with('\0')) {
    const double left_s = started_s_ + limits_.deadline_s - monotonic_time_s();
    pollfd stream{pipe_.get(), POLLIN, 0};
    const int ready =
        ::poll(&stream, 1, static_cast<int>(1000 * (left_s > 0 ? std::min(left_s, kLongestPollS) : kLastWaitS)));
    if (ready == 0 && left_s <= 0) {
      return {.why = fmt::format("no answer within {}", format_duration(limits_.deadline_s)), .hung = true};
    }
    if (ready <= 0) continue;
    std::array<char, 16384> block;
    const ssize_t count = ::read(pipe_.get(), block.data(), block.size());
    if (count == 0 || (count < 0 && errno != EINTR)) break;
    if (count > 0) message.append(block.data(), static_cast<std::size_t>(count));
  }
  reap();
  if (!message.ends_with('\0')) return {.why = "the process that read it died"};
  const std::string text = message.substr(1, message.size() - 2);
  return message.front() == kAnswer ? Reading<std::string>{.value = text} : Reading<std::string>{.why = text};
}

void Probe::reap() const {
  // A child can hang even on its way out, as it closes a device.
  constexpr int kTries = 100;
  for (int tries = 0; tries < kTries && ::waitpid(child_, nullptr, WNOHANG) == 0; ++tries) sleep_for_s(0.001);
}

bool start_in_background(const hook::TrustedFolder& locks, const std::string& name, const std::function<void()>& work) {
  const FileDescriptor lock = open_lock(&locks, name);
  if (!lock.is_open() || is_held_by_another(lock)) return false;
  const pid_t child = ::fork();
  if (child != 0) return child > 0;
  ::setsid();
  detach_from_parent(lock, -1);
  try {
    work();
  } catch (const std::exception&) {
    // It leaves no result, and the checks say so when the last one has grown old.
  }
  ::_exit(0);
}

bool wait_for_background(const hook::TrustedFolder& locks, const std::string& name, double deadline_s) {
  const FileDescriptor lock = open_lock(&locks, name);
  const double give_up_at_s = monotonic_time_s() + deadline_s;
  while (is_held_by_another(lock)) {
    if (monotonic_time_s() > give_up_at_s) return false;
    sleep_for_s(kLockPollS);
  }
  return true;
}

bool a_thread_ends_within(double deadline_s) {
  const auto count_threads = [] { return node::names_in("/proc/self/task").size(); };
  const std::size_t before = count_threads();
  constexpr double kPollS = 0.1;
  for (double waited_s = 0; before > 1 && count_threads() >= before; waited_s += kPollS) {
    if (waited_s >= deadline_s) return false;
    sleep_for_s(kPollS);
  }
  return true;
}

}  // namespace shakedown::health
