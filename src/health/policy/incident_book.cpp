#include "health/policy/incident_book.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

namespace shakedown::health {
namespace {

// A hook reads all of this before each job, so it is kept small. Telemetry keeps the long history.
constexpr std::size_t kMaxSymptoms = 32;
constexpr std::ptrdiff_t kMaxOpen = 32;
constexpr std::ptrdiff_t kMaxNotOpen = 24;
// The lines of one fault come within this long of each other.
constexpr double kSameFaultS = 60;

auto strength(const Symptom& symptom) { return std::tuple(symptom.drains, symptom.remedy, symptom.fatal); }

// A harmless variant of a code is kept apart from one that drains, so that it cannot seem to be the fault recurring.
bool repeats(const Symptom& kept, const Symptom& symptom) {
  if (kept.name != symptom.name || kept.part != symptom.part || kept.remedy != symptom.remedy) return false;
  const bool both_logged = kept.seen > 0 && symptom.seen > 0 && !symptom.text.empty();
  return !both_logged || kept.meaning == symptom.meaning;
}

void summarise(Incident& incident) {
  incident.remedy = Remedy::kWait;
  incident.fatal = false;
  for (const Symptom& symptom : incident.symptoms) {
    if (!symptom.drains) continue;
    incident.remedy = std::max(incident.remedy, symptom.remedy);
    incident.fatal = incident.fatal || symptom.fatal;
  }
  // Of equals, the first.
  const Symptom& head = *std::ranges::max_element(incident.symptoms, {}, [](const Symptom& symptom) {
    return std::tuple(symptom.drains, !symptom.secondary, symptom.remedy, symptom.fatal, !symptom.from_job);
  });
  incident.fault = head.fault;
  incident.part = head.part;
  incident.summary = head.name == head.fault ? head.meaning : fmt::format("{}, {}", head.name, head.meaning);
}

bool may_join(const Incident& incident, const Symptom& symptom, IncidentState wanted) {
  if (incident.state != IncidentState::kNoted) return incident.state != IncidentState::kClosed;
  // A fault must not inherit the jobs of hours of harmless lines.
  const bool escalates = wanted != IncidentState::kNoted && incident.suspected_unix_s == 0;
  if (escalates || wanted == IncidentState::kOpen) {
    const bool recurs = std::ranges::any_of(incident.symptoms, [&](const Symptom& kept) {
      return kept.name == symptom.name && symptom.last_unix_s - kept.last_unix_s <= kSameFaultS;
    });
    return recurs || symptom.last_unix_s - incident.first_unix_s <= kSameFaultS;
  }
  return symptom.last_unix_s - incident.last_unix_s <= kQuietS;
}

}  // namespace

bool is_about(const Incident& incident, const Symptom& symptom) {
  return std::ranges::any_of(incident.symptoms, [&](const Symptom& kept) {
    if (kept.fault == kNvlinkFault && symptom.fault == kNvlinkFault) return true;
    return kept.part == symptom.part && (!kept.part.empty() || kept.fault == symptom.fault);
  });
}

Incident& new_incident(Incidents& incidents, double time_unix_s) {
  incidents.list.push_back({.id = ++incidents.last_id, .first_unix_s = time_unix_s, .last_unix_s = time_unix_s});
  return incidents.list.back();
}

Incident& incident_for(Incidents& incidents, const Symptom& symptom, IncidentState wanted, bool injected) {
  Incident* best = nullptr;
  Incident* last_open = nullptr;
  for (Incident& incident : incidents.list) {
    if (incident.injected != injected || incident.clears_itself) continue;
    if (incident.state == IncidentState::kOpen) last_open = &incident;
    if (!may_join(incident, symptom, wanted) || !is_about(incident, symptom)) continue;
    if (best == nullptr || incident.state >= best->state) best = &incident;
  }
  const bool opens = wanted == IncidentState::kOpen && (best == nullptr || best->state != IncidentState::kOpen);
  if (opens && last_open != nullptr &&
      std::ranges::count(incidents.list, IncidentState::kOpen, &Incident::state) >= kMaxOpen) {
    return *last_open;
  }
  if (best != nullptr) return *best;
  Incident& incident = new_incident(incidents, symptom.first_unix_s);
  incident.injected = injected;
  return incident;
}

bool add_symptom(Incident& incident, const Symptom& symptom) {
  incident.last_unix_s = std::max(incident.last_unix_s, symptom.last_unix_s);
  auto& symptoms = incident.symptoms;
  const auto kept = std::ranges::find_if(symptoms, [&](const Symptom& other) { return repeats(other, symptom); });
  if (kept == symptoms.end()) {
    if (symptoms.size() >= kMaxSymptoms) {
      const auto weakest = std::ranges::min_element(symptoms, {}, strength);
      if (strength(symptom) <= strength(*weakest)) return false;
      symptoms.erase(weakest);
    }
    symptoms.push_back(symptom);
    summarise(incident);
    return true;
  }
  if (symptom.last_unix_s - kept->last_unix_s > kSteadyGapS) kept->steady_since_unix_s = symptom.last_unix_s;
  kept->last_unix_s = std::max(kept->last_unix_s, symptom.last_unix_s);
  // The log's words say more than NVML's, and a check's latest reason more than its first.
  const bool says_more = symptom.seen > 0 && (kept->seen == 0 || symptom.text.empty());
  if (says_more) std::tie(kept->text, kept->meaning) = std::tie(symptom.text, symptom.meaning);
  kept->seen += symptom.seen;
  kept->seen_by_nvml += symptom.seen_by_nvml;
  const bool stronger = strength(symptom) > strength(*kept);
  if (stronger) std::tie(kept->drains, kept->fatal) = std::tie(symptom.drains, symptom.fatal);
  if (stronger || says_more) summarise(incident);
  return stronger;
}

void open_incident(Incident& incident, double time_unix_s) {
  if (incident.state == IncidentState::kOpen) return;
  if (incident.state == IncidentState::kSuspected) {
    for (Symptom& symptom : incident.symptoms) symptom.drains = symptom.drains || symptom.remedy != Remedy::kWait;
  }
  incident.state = IncidentState::kOpen;
  incident.opened_unix_s = time_unix_s;
  incident.resolution.clear();
  summarise(incident);
}

void close_incident(Incident& incident, double time_unix_s, const std::string& resolution) {
  incident.state = IncidentState::kClosed;
  incident.closed_unix_s = time_unix_s;
  incident.resolution = resolution;
}

void forget_old(Incidents& incidents) {
  auto& list = incidents.list;
  while (std::ssize(list) - std::ranges::count(list, IncidentState::kOpen, &Incident::state) > kMaxNotOpen) {
    list.erase(std::ranges::min_element(list, {}, [](const Incident& incident) {
      return std::tuple(incident.state == IncidentState::kOpen, incident.state == IncidentState::kSuspected,
                        std::max(incident.last_unix_s, incident.closed_unix_s));
    }));
  }
}

std::string short_line(std::string_view text, std::size_t max_bytes) {
  std::string line = printable(text.substr(0, max_bytes + 1));
  if (line.size() <= max_bytes) return line;
  std::size_t end = max_bytes - std::string_view("...").size();
  // Not inside a UTF-8 character.
  while (end > 0 && (static_cast<unsigned char>(line[end]) & 0xc0U) == 0x80U) --end;
  return line.substr(0, end) + "...";
}

}  // namespace shakedown::health
