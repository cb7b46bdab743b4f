#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/files.hpp"
#include "core/text.hpp"

namespace shakedown {

using Environment = std::map<std::string, std::string>;

Environment current_environment();

/// The variable's value, or "" when it is unset.
std::string environment_value(const char* name);

/// The name that Slurm knows this node by, or else the short host name.
std::string this_node_name();

/// The executable that `name` means on PATH.
std::optional<Path> find_program(const std::string& name);

/// A child process. It runs with no shell, no standard input, and a process group of its own.
struct Command {
  Strings argv;
  double deadline_s = 30;
  /// Time between SIGTERM and SIGKILL, once the deadline has passed.
  double grace_s = 2;
  /// The child's whole environment. Ours, when absent.
  std::optional<Environment> environment;
  /// Sees both streams as they arrive. Only their last 64 KiB are then kept.
  std::function<void(std::string_view)> on_output;
  /// Polled ten times a second. True ends the child as the deadline would.
  std::function<bool()> should_stop;
};

struct Outcome {
  /// 128 + the signal for a child that was killed, and 127 for one that could not start.
  int exit_code = 0;
  bool timed_out = false;
  bool stopped = false;
  std::string out;
  std::string err;

  [[nodiscard]] bool ok() const { return exit_code == 0 && !timed_out && !stopped; }
  /// Why it failed, in one line, from its last words.
  [[nodiscard]] std::string failure() const;
};

/// Always returns by the deadline and two grace periods, even when the child is stuck in the kernel.
Outcome run_command(const Command& command);

/// Makes SIGINT, SIGTERM and SIGHUP set `stop_requested`, so that the program can clean up before it ends.
void catch_stop_signals();
bool stop_requested();

}  // namespace shakedown
