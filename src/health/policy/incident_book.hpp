#pragma once

#include <string>
#include <string_view>

#include "health/policy/incidents.hpp"

// The bookkeeping that events and checks share: which incident a symptom joins, and the limits on what is kept.
namespace shakedown::health {

/// The fault whose symptoms are one incident across GPUs, because each link has two ends.
inline constexpr std::string_view kNvlinkFault = "nvlink-fault";

/// A noted incident ends after this long without a symptom.
inline constexpr double kQuietS = 600;

/// A longer pause than this is a break in a symptom. The kernel repeats a lockup's line every half minute.
inline constexpr double kSteadyGapS = 90;

/// Whether the incident is about the symptom's part.
bool is_about(const Incident& incident, const Symptom& symptom);

/// The latching incident that the symptom joins, which may be a new one. `wanted` is the state that it calls for.
Incident& incident_for(Incidents& incidents, const Symptom& symptom, IncidentState wanted, bool injected);

Incident& new_incident(Incidents& incidents, double time_unix_s);

/// Adds the symptom, or counts it if it is there. Returns true unless it was a mere repeat.
bool add_symptom(Incident& incident, const Symptom& symptom);

/// Makes the incident open. Old events that were waiting for confirmation count from here on.
void open_incident(Incident& incident, double time_unix_s);

void close_incident(Incident& incident, double time_unix_s, const std::string& resolution);

/// Drops the oldest incidents that are not open. It invalidates references to incidents.
void forget_old(Incidents& incidents);

/// Printable, and cut to `max_bytes`.
std::string short_line(std::string_view text, std::size_t max_bytes);

}  // namespace shakedown::health
