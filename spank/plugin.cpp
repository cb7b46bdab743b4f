// The SPANK plugin. A crash here would hold the job and drain the node, and so could a non-zero return. It therefore
// only starts shakedown-hook, and always reports success. It uses just the calls that Slurm 22.05 to 26.05 all have.

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// The header declares the callbacks without C linkage.
extern "C" {
#include <slurm/spank.h>
}

#include "spank/run_hook.hpp"

// SPANK_PLUGIN() would define these with internal linkage in C++.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
extern const char plugin_name[] = "shakedown";
extern const char plugin_type[] = "spank";
extern const unsigned int plugin_version = SLURM_VERSION_NUMBER;
extern const unsigned int spank_plugin_version = 1;
}
// NOLINTEND(readability-identifier-naming)

namespace shakedown::spank {
namespace {

constexpr long kDefaultDeadlineMs = 10'000;
constexpr long kLongestDeadlineMs = 600'000;

// All that the hook learns from its environment. slurmd sets these itself.
constexpr std::array kPassedVariables{"SLURM_CONF=", "SLURMD_NODENAME=", "SLURM_JOB_GPUS=", "SLURM_JOB_RESTART_COUNT="};

using PathBuffer = std::array<char, PATH_MAX>;
using NumberBuffer = std::array<char, 16>;

struct Arguments {
  const char* config = nullptr;
  long deadline_ms = kDefaultDeadlineMs;
};

// What follows the prefix, or null.
const char* after(const char* text, const char* prefix) {
  const std::size_t length = std::strlen(prefix);
  return std::strncmp(text, prefix, length) == 0 ? text + length : nullptr;
}

bool read_deadline(const char* text, long& deadline_ms) {
  char* end = nullptr;
  const long value = std::strtol(text, &end, 10);
  if (*end != '\0' || value < 1 || value > kLongestDeadlineMs) return false;
  deadline_ms = value;
  return true;
}

Arguments read_arguments(int count, char** words) {
  Arguments arguments;
  for (int index = 0; index < count; ++index) {
    const char* deadline = after(words[index], "deadline_ms=");
    if (const char* config = after(words[index], "config=")) {
      arguments.config = config;
    } else if (deadline == nullptr || !read_deadline(deadline, arguments.deadline_ms)) {
      slurm_error("shakedown: ignoring '%s' in plugstack.conf; the arguments are config=FILE and deadline_ms=1..%ld",
                  words[index], kLongestDeadlineMs);
    }
  }
  return arguments;
}

// PREFIX/bin/shakedown-hook, where this file is PREFIX/lib/shakedown/spank_shakedown.so.
bool find_hook(PathBuffer& hook) {
  Dl_info library{};
  PathBuffer prefix{};
  if (::dladdr(&kPassedVariables, &library) == 0 || ::realpath(library.dli_fname, prefix.data()) == nullptr)
    return false;
  for (int level = 0; level < 3; ++level) {
    char* const slash = std::strrchr(prefix.data(), '/');
    if (slash == nullptr) return false;
    *slash = '\0';
  }
  return std::snprintf(hook.data(), hook.size(), "%s/bin/shakedown-hook", prefix.data()) < PATH_MAX;
}

std::array<const char*, kPassedVariables.size() + 1> passed_environment() {
  std::array<const char*, kPassedVariables.size() + 1> environment{};
  std::size_t count = 0;
  for (const char* name : kPassedVariables) {
    char** entry = environ;
    while (entry != nullptr && *entry != nullptr && after(*entry, name) == nullptr) ++entry;
    if (entry != nullptr && *entry != nullptr) environment[count++] = *entry;
  }
  return environment;
}

NumberBuffer to_text(std::uint32_t number) {
  NumberBuffer text{};
  std::snprintf(text.data(), text.size(), "%u", number);
  return text;
}

void dispatch(const char* command, spank_t handle, const Arguments& arguments) {
  std::uint32_t job_id = 0;
  uid_t owner = 0;
  PathBuffer hook{};
  if (spank_get_item(handle, S_JOB_ID, &job_id) != ESPANK_SUCCESS ||
      spank_get_item(handle, S_JOB_UID, &owner) != ESPANK_SUCCESS || !find_hook(hook)) {
    slurm_error("shakedown: cannot tell the job, its owner or the path of shakedown-hook; the %s is not recorded",
                command);
    return;
  }
  const NumberBuffer job = to_text(job_id);
  const NumberBuffer uid = to_text(owner);
  const char* const config_option = arguments.config == nullptr ? nullptr : "--config";
  const std::array<const char*, 9> argv{hook.data(), command,       "--job",          job.data(), "--uid",
                                        uid.data(),  config_option, arguments.config, nullptr};
  const HookOutcome outcome = run_hook(argv.data(), passed_environment().data(), arguments.deadline_ms);
  if (outcome.kind == HookOutcome::kTimedOut) {
    slurm_error("shakedown: %s %s of job %u was ended after %ld ms", hook.data(), command, job_id,
                arguments.deadline_ms);
  } else if (outcome.kind == HookOutcome::kFailed) {
    slurm_error("shakedown: %s %s of job %u failed: %s", hook.data(), command, job_id, outcome.message.data());
  }
}

}  // namespace
}  // namespace shakedown::spank

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int slurm_spank_job_prolog(spank_t handle, int count, char** words) {
  shakedown::spank::dispatch("prolog", handle, shakedown::spank::read_arguments(count, words));
  return 0;
}

int slurm_spank_job_epilog(spank_t handle, int count, char** words) {
  shakedown::spank::dispatch("epilog", handle, shakedown::spank::read_arguments(count, words));
  return 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
