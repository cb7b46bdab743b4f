#include "spank/run_hook.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>

namespace shakedown::spank {
namespace {

constexpr int kCouldNotStart = 127;
// A process that is stuck in the kernel does not die, and is left behind.
constexpr long kReapMs = 200;

long now_ms() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

void close_from(int first) {
#ifdef SYS_close_range
  if (::syscall(SYS_close_range, first, ~0U, 0) == 0) return;
#endif
  // Kernels before 5.9. The process that runs a prolog has few descriptors, but may have a limit of a billion.
  for (int descriptor = first; descriptor < 4096; ++descriptor) ::close(descriptor);
}

[[noreturn]] void become_hook(const char* const* argv, const char* const* environment, int output) {
  ::setsid();
  for (int signal_number = 1; signal_number < NSIG; ++signal_number) ::signal(signal_number, SIG_DFL);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  // Both are moved out of the way first, in case the daemon had a standard stream closed.
  const int nothing = ::fcntl(::open("/dev/null", O_RDWR), F_DUPFD, STDERR_FILENO + 1);
  const int messages = ::fcntl(output < 0 ? nothing : output, F_DUPFD, STDERR_FILENO + 1);
  if (::dup2(nothing, STDIN_FILENO) < 0 || ::dup2(nothing, STDOUT_FILENO) < 0 || ::dup2(messages, STDERR_FILENO) < 0) {
    ::_exit(kCouldNotStart);
  }
  close_from(STDERR_FILENO + 1);
  ::execve(argv[0], const_cast<char* const*>(argv), const_cast<char* const*>(environment));
  ::_exit(kCouldNotStart);
}

// Polling needs neither a signal handler nor a recent kernel.
bool reap(pid_t child, long deadline_ms, int& status) {
  for (const long end_ms = now_ms() + deadline_ms; now_ms() < end_ms;) {
    // It fails when the daemon reaps its children itself. The hook is then gone, and its status is not known.
    if (::waitpid(child, &status, WNOHANG) != 0) return true;
    const timespec pause{.tv_sec = 0, .tv_nsec = 500'000};
    ::nanosleep(&pause, nullptr);
  }
  return ::waitpid(child, &status, WNOHANG) != 0;
}

void explain(HookOutcome& outcome, int output, int status) {
  char* const message = outcome.message.data();
  if (::pread(output, message, outcome.message.size() - 1, 0) > 0) {
    message[std::strcspn(message, "\n")] = '\0';
  } else if (WIFSIGNALED(status)) {
    std::snprintf(message, outcome.message.size(), "signal %d", WTERMSIG(status));
  } else if (WEXITSTATUS(status) == kCouldNotStart) {
    std::snprintf(message, outcome.message.size(), "it could not be started");
  } else {
    std::snprintf(message, outcome.message.size(), "exit status %d", WEXITSTATUS(status));
  }
}

}  // namespace

HookOutcome run_hook(const char* const* argv, const char* const* environment, long deadline_ms) {
  HookOutcome outcome;
  // Unlike a pipe, it needs no reader, and has no end to wait for.
  const int output = ::memfd_create("shakedown-hook", MFD_CLOEXEC);
  // posix_spawn would wait, with no deadline, for the program to load.
  const pid_t child = ::fork();
  if (child == 0) become_hook(argv, environment, output);
  int status = 0;
  if (child < 0) {
    std::snprintf(outcome.message.data(), outcome.message.size(), "cannot fork (error %d)", errno);
  } else if (!reap(child, deadline_ms, status)) {
    ::kill(child, SIGKILL);
    ::kill(-child, SIGKILL);
    reap(child, kReapMs, status);
    outcome.kind = HookOutcome::kTimedOut;
  } else if (status == 0) {
    outcome.kind = HookOutcome::kSucceeded;
    if (::pread(output, outcome.message.data(), outcome.message.size() - 1, 0) < 0) outcome.message[0] = '\0';
  } else {
    explain(outcome, output, status);
  }
  if (output >= 0) ::close(output);
  return outcome;
}

}  // namespace shakedown::spank
