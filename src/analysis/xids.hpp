#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/job_record.hpp"
#include "core/toml_table.hpp"

// What each kernel event means, and what to do about it. The rules are data: etc/policy.toml, and a site's changes.
namespace shakedown::analysis {

/// Whose fault an event is.
enum class Cause : std::uint8_t {
  /// The hardware, its firmware or its driver.
  kHardware,
  /// Usually the program that was running.
  kJob,
  /// It follows from another fault, or from a process being killed, and names no culprit.
  kConsequence,
  /// Information, or an error that was corrected.
  kHarmless,
  kUnknown,
};

/// What the node does about an event, from the mildest.
enum class Action : std::uint8_t {
  kRecord,
  /// The job is lost, and the node is sound.
  kRestartJob,
  /// As kCheck, once enough different users have met it on one part.
  kCount,
  /// Drain only if a check of the part then fails.
  kCheck,
  kResetGpu,
  kReboot,
  kReplace,
  kQuarantine,
};

/// As a policy file spells them.
std::string_view to_string(Cause cause);
std::string_view to_string(Action action);

constexpr bool drains(Action action) { return action >= Action::kResetGpu; }

struct Rule {
  /// Its key in a policy file, such as "xid.79", "xid.154.2" or "pcie_aer.corrected".
  std::string key;
  Action action = Action::kCheck;
  Cause cause = Cause::kUnknown;
  /// Broken hardware, which has the higher of the cluster's caps on drains.
  bool fatal = false;
  /// The kind of fault, as checks and findings name it, such as "gpu-off-bus".
  std::string fault;
  /// A few words, such as "the GPU fell off the bus".
  std::string meaning;
  /// It acts only once the event has kept recurring for this long.
  double persists_s = 0;
  /// The site's policy file set it.
  bool from_site = false;
};

/// etc/policy.toml, which is compiled in.
const TomlTable& built_in_policy();

class EventRules {
 public:
  /// Parsed at the first call, in a millisecond or two. It reads no file.
  static const EventRules& built_in();

  /// The tables of a policy file that hold rules.
  static Strings table_names();
  /// These rules, with the site's changes. Throws InputError, naming the line.
  [[nodiscard]] EventRules changed_by(const TomlTable& site) const;

  /// The rule for the event's kind and code, and for what its text adds. Unknown codes get the default.
  [[nodiscard]] const Rule& rule_for(const KernelEvent& event) const;
  /// Null when no rule has that key.
  [[nodiscard]] const Rule* find(const std::string& key) const;
  /// The rule with that key and those below it, in order: "xid.154" gives each value that it can report.
  /// An empty key gives all.
  [[nodiscard]] std::vector<Rule> rules_under(std::string_view key) const;

 private:
  struct Tables;
  explicit EventRules(std::shared_ptr<const Tables> tables) : tables_(std::move(tables)) {}
  std::shared_ptr<const Tables> tables_;
};

/// The built-in rule. Its `cause` says whether to tell a job "hardware" or "your own bug".
inline const Rule& rule_for(const KernelEvent& event) { return EventRules::built_in().rule_for(event); }

/// An "xid", "sxid" or "gpu_lost". The other kinds are "amdgpu", "nic", "pcie_aer", "nvme", "memory", "lockup" and
/// "filesystem".
inline bool is_nvidia_event(const KernelEvent& event) {
  return event.kind == "xid" || event.kind == "sxid" || event.kind == "gpu_lost";
}

/// "Xid 79", "SXid 20034", "lost GPU", "PCIe error".
std::string event_name(const KernelEvent& event);

/// "gpu 0000:3b:00", "nvswitch 0000:a9:00", "nic 0000:61:00", "drive nvme0". Empty for the node as a whole.
std::string event_part(const KernelEvent& event);

/// What a person should do, as a sentence.
std::string_view advice_for(const Rule& rule);

}  // namespace shakedown::analysis
