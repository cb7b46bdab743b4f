#include "core/error.hpp"

#include <cerrno>
#include <system_error>

namespace shakedown {

std::string errno_text(int error_number) { return std::generic_category().message(error_number); }

void throw_errno(const std::string& action) {
  const int error_number = errno;
  throw RunError(action + ": " + errno_text(error_number));
}

ExitStatus exit_status_for(const std::exception& error) {
  return dynamic_cast<const InputError*>(&error) != nullptr ? kExitBadInput : kExitCouldNotRun;
}

}  // namespace shakedown
