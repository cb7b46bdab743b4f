#include "core/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "core/error.hpp"
#include "core/time.hpp"

namespace shakedown {
namespace {

constexpr int kCouldNotStart = 127;
constexpr int kSignalBase = 128;
constexpr std::size_t kStreamedTailBytes = std::size_t{64} << 10;
constexpr std::size_t kCapturedBytes = std::size_t{256} << 20;

std::atomic<bool> stop_signal_seen{false};

// One output stream of the child.
class Capture {
 public:
  Capture(std::string& text, const Command& command) : text_(text), command_(command) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
    read_end = FileDescriptor(ends[0]);
    write_end = FileDescriptor(ends[1]);
    ::fcntl(read_end.get(), F_SETFL, O_NONBLOCK);
  }

  // Takes a bounded amount, so that a child that never stops writing still meets its deadline.
  void drain() {
    std::array<char, 16384> block{};
    for (int reads = 0; reads < 64 && read_end.is_open(); ++reads) {
      const ssize_t count = ::read(read_end.get(), block.data(), block.size());
      if (count == 0) read_end.close();
      if (count <= 0) return;
      const std::string_view bytes(block.data(), static_cast<std::size_t>(count));
      if (command_.on_output) command_.on_output(bytes);
      text_ += bytes;
      const std::size_t limit = command_.on_output ? kStreamedTailBytes : kCapturedBytes;
      if (text_.size() > 2 * limit) text_.erase(0, text_.size() - limit);
    }
  }

  FileDescriptor read_end;
  FileDescriptor write_end;

 private:
  std::string& text_;
  const Command& command_;
};

std::vector<char*> c_strings(Strings& strings) {
  std::vector<char*> pointers;
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Returns an errno value, as posix_spawn does.
int spawn(const Command& command, int out, int err, pid_t& child) {
  Strings argv = command.argv;
  Strings variables;
  for (const auto& [name, value] : command.environment ? *command.environment : current_environment()) {
    variables.push_back(fmt::format("{}={}", name, value));
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const int error = ::posix_spawnp(&child, argv.at(0).c_str(), &actions, &attributes, c_strings(argv).data(),
                                   c_strings(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

// The child's exit code once it has ended. It is left unreaped, so that its group id cannot be reused yet.
std::optional<int> peek_exit_code(pid_t child) {
  siginfo_t info{};
  if (::waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WNOHANG | WNOWAIT) != 0) return kCouldNotStart;
  if (info.si_pid == 0) return std::nullopt;
  return info.si_code == CLD_EXITED ? info.si_status : kSignalBase + info.si_status;
}

}  // namespace

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals != std::string_view::npos) environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

std::string environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string this_node_name() {
  if (std::string name = environment_value("SLURMD_NODENAME"); !name.empty()) return name;
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  const std::string name = host.data();
  return name.substr(0, name.find('.'));
}

std::optional<Path> find_program(const std::string& name) {
  for (const std::string& folder : split(environment_value("PATH"), ':')) {
    const Path candidate = Path(folder) / name;
    std::error_code ignored;
    if (::access(candidate.c_str(), X_OK) == 0 && is_regular_file(candidate, ignored)) return candidate;
  }
  return std::nullopt;
}

std::string Outcome::failure() const {
  if (timed_out) return "no answer by the deadline";
  if (stopped) return "interrupted";
  const Strings last_words = last_lines(trim(err).empty() ? out : err, 3);
  return last_words.empty() ? fmt::format("exit status {}", exit_code) : join(last_words, "; ");
}

Outcome run_command(const Command& command) {
  Outcome outcome;
  Capture out(outcome.out, command);
  Capture err(outcome.err, command);
  pid_t child = 0;
  if (const int error = spawn(command, out.write_end.get(), err.write_end.get(), child); error != 0) {
    return {.exit_code = kCouldNotStart, .err = fmt::format("cannot run {}: {}", command.argv[0], errno_text(error))};
  }
  out.write_end.close();
  err.write_end.close();

  constexpr std::array kEscalation{SIGTERM, SIGKILL};
  std::size_t signals_sent = 0;
  double escalate_at_s = monotonic_time_s() + command.deadline_s;
  std::optional<int> exit_code;
  while (!exit_code) {
    std::array<pollfd, 2> streams{{{out.read_end.get(), POLLIN, 0}, {err.read_end.get(), POLLIN, 0}}};
    ::poll(streams.data(), streams.size(), out.read_end.is_open() || err.read_end.is_open() ? 100 : 1);
    exit_code = peek_exit_code(child);
    out.drain();
    err.drain();
    const bool stop_now = signals_sent == 0 && command.should_stop && command.should_stop();
    if (exit_code || (!stop_now && monotonic_time_s() < escalate_at_s)) continue;
    if (signals_sent == kEscalation.size()) break;
    if (signals_sent == 0) (stop_now ? outcome.stopped : outcome.timed_out) = true;
    ::kill(-child, kEscalation.at(signals_sent++));
    escalate_at_s = monotonic_time_s() + command.grace_s;
  }
  if (signals_sent > 0) ::kill(-child, SIGKILL);
  ::waitpid(child, nullptr, WNOHANG);
  outcome.exit_code = exit_code.value_or(kSignalBase + SIGKILL);
  return outcome;
}

void catch_stop_signals() {
  struct sigaction action {};
  action.sa_handler = [](int) { stop_signal_seen = true; };
  action.sa_flags = SA_RESTART;
  for (const int signal_number : {SIGINT, SIGTERM}) ::sigaction(signal_number, &action, nullptr);
  struct sigaction before {};
  ::sigaction(SIGHUP, nullptr, &before);
  const bool under_nohup = before.sa_handler == SIG_IGN;
  if (!under_nohup) ::sigaction(SIGHUP, &action, nullptr);
}

bool stop_requested() { return stop_signal_seen; }

}  // namespace shakedown
