#pragma once

#include <optional>
#include <string>
#include <vector>

#include "health/guard/node_files.hpp"
#include "health/guard/settings.hpp"
#include "node/kernel_log.hpp"

// Reads the site's files, the boot id and the kernel log into the node's state.
namespace shakedown::health {

struct Rules {
  Settings settings;
  Policy policy;
};

/// Throws InputError, starting "FILE:LINE:".
Rules load_rules(const Guard& guard);

/// Loads the rules, and stores the mode and any reboot. Nothing when the guard is off or a file is refused, which the
/// state then tells.
std::optional<Rules> refresh(Guard& guard);

std::string current_boot_id(const SiteConfig& site);

/// Opens the log where the stored state left it. Throws RunError.
node::KernelLog open_log(const SiteConfig& site, const HealthState& state);

/// Judges events that came through NVML. Returns true when there is news.
bool take_nvml_events(Guard& guard, const std::vector<KernelEvent>& events, bool simulated, const Policy& policy);

/// Judges each message once, however many processes read the log.
class LogIntake {
 public:
  struct Step {
    bool had_events = false;
    bool news = false;
    /// The end of the log has not been reached.
    bool more = false;
  };

  /// Takes one batch, under the state's lock.
  Step take(Guard& guard, const Policy& policy);
  /// Takes batches up to the end of the log, or for a few seconds of a flood. Returns true when there is news.
  bool catch_up(Guard& guard, const Policy& policy);

 private:
  std::optional<node::KernelLog> log_;
};

}  // namespace shakedown::health
