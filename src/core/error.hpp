#pragma once

#include <stdexcept>
#include <string>

namespace shakedown {

/// The exit status of every program.
enum ExitStatus : int { kExitGood = 0, kExitNotAccepted = 1, kExitBadInput = 2, kExitCouldNotRun = 3 };

/// Bad usage or input. The message names the cause and what to do.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The input was good, but the work could not be done.
struct RunError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The system's wording for an errno value.
std::string errno_text(int error_number);

/// Throws RunError("<action>: <the current errno's wording>").
[[noreturn]] void throw_errno(const std::string& action);

ExitStatus exit_status_for(const std::exception& error);

}  // namespace shakedown
