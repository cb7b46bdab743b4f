#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "health/guard/state.hpp"

// What has changed in a node's state since telemetry last looked. Pure functions.
namespace shakedown::health {

/// Something that a person should hear of.
struct Notice {
  /// "opened", "escalated", "closed", "repair", "returned", "capped", "needs_person" or "configuration_error".
  std::string kind;
  /// One printable line.
  std::string text;
  /// One object, of type "notification".
  std::string json;
  double time_unix_s = 0;
};

/// The notices that one receiver has yet to get, oldest first.
struct Outbox {
  std::vector<Notice> notices;
  int failures = 0;
  double retry_unix_s = 0;
  std::int64_t dropped = 0;
};

struct SeenIncident {
  std::int64_t id = 0;
  /// Ids start again when a node's state is lost.
  double first_unix_s = 0;
  std::string state;
  std::string remedy;
  bool was_open = false;
  /// By symptom.
  std::map<std::string, std::int64_t> counts;
  std::size_t jobs = 0;
  /// When the history last got it, and whether it has repeated since.
  double recorded_unix_s = 0;
  bool has_unrecorded = false;
};

/// All that telemetry remembers from one run to the next.
struct TelemetryMemory {
  std::vector<SeenIncident> incidents;
  std::int64_t last_action = 0;
  std::int64_t last_failed_action = 0;
  std::string phase;
  std::string configuration_error;
  std::int64_t last_notice = 0;
  double sampled_unix_s = 0;
  /// By event, part and whether it was injected.
  std::map<std::tuple<std::string, std::string, bool>, std::int64_t> event_totals;
  std::map<std::string, std::int64_t> action_totals;
  /// By receiver: "command" or "webhook".
  std::map<std::string, Outbox> outboxes;
};

struct Changes {
  /// JSON lines, for the history of events.
  Strings records;
  std::vector<Notice> notices;
};

Changes take_changes(TelemetryMemory& memory, const HealthState& state, double now_unix_s);

/// A notice of kind "test".
Notice test_notice(const std::string& node, double now_unix_s);

/// One JSON line of the GPUs' readings and the checks that did not pass.
std::string sample_line(const HealthState& state, double now_unix_s);

std::string encode_memory(const TelemetryMemory& memory);
/// Damaged text reads as no memory at all, which can repeat a notice but loses none.
TelemetryMemory decode_memory(std::string_view text);

}  // namespace shakedown::health
