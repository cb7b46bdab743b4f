#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/gpu_state.hpp"
#include "core/site_config.hpp"
#include "health/observation.hpp"

// One pass of the node's checks, which docs/checks.md lists. The inventory and Redfish are among them.
namespace shakedown::health {

enum class Occasion : std::uint8_t {
  /// The checks whose interval has passed.
  kRoutine,
  /// All built-in checks, due or not: after a boot, or when an event wants confirming. The site's commands keep
  /// their own intervals, and run in the background.
  kEverything,
  /// All checks, and it waits for the site's commands: before a repaired node returns. The node counts as idle.
  kVerification,
};

struct CheckRequest {
  std::string node;
  SiteConfig site;
  /// The shakedown.toml that holds [checks], [inventory] and [redfish]. Without one, the defaults apply.
  std::optional<Path> config_file;
  /// Where the node's Gres= is declared. The file need not exist.
  std::optional<Path> slurm_conf;
  Occasion occasion = Occasion::kRoutine;
  /// Whether no job is on the node; false when that is unknown. It is also polled, once a second, by the child that
  /// runs an idle-only command, in which no inherited descriptor is open.
  std::function<bool()> is_idle = [] { return false; };
  /// Whether the guard asked for the latest reboot, which is then no surprise.
  bool reboot_was_ordered = false;
  /// CheckRun::memory of the last pass, even from before a reboot. Empty or damaged text starts afresh.
  std::string memory;
};

struct CheckRun {
  /// Each check that ran, with a result for every part that it covers, or one kSkip where it does not apply. A part
  /// that failed and is no longer checked gets kSkips, which end its fault. Checks that were not due are left out.
  CheckResults results;
  /// Absent unless this pass asked NVML and got its answer.
  std::optional<std::vector<GpuState>> gpus;
  /// One line of JSON, of some kilobytes.
  std::string memory;
  /// When a routine pass next has something to do.
  double next_due_unix_s = 0;
};

/// Never throws: a mistake in the configuration is the kError of the check "checks-configuration", and then nothing
/// else runs. All that can hang runs in forked children, so call it from a process with one thread. They keep their
/// locks, and the node's baseline, in SPOOL/checks/.
CheckRun run_checks(const CheckRequest& request);

/// Whether a node that has rebooted or been repaired stays out for this result: a failure, or no knowledge of its GPUs
/// or rails. A BMC that cannot be reached, or a command that cannot tell, keeps no node out.
bool bars_service(const CheckResult& result);

/// The time within which run_checks returns, whatever hangs.
double checks_deadline_s(const CheckRequest& request);

}  // namespace shakedown::health
