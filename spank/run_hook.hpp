#pragma once

#include <array>

namespace shakedown::spank {

struct HookOutcome {
  enum Kind { kSucceeded, kFailed, kTimedOut };
  Kind kind = kFailed;
  /// When it succeeded, what it wrote to standard error. Otherwise the first line of that, or else how it ended.
  std::array<char, 4096> message{};
};

/// Runs a program and returns by the deadline, whatever it does. The program inherits no descriptor, signal setting or
/// session. In the caller it changes no signal setting, waits for no other child, and leaves no descriptor open.
HookOutcome run_hook(const char* const* argv, const char* const* environment, long deadline_ms);

}  // namespace shakedown::spank
