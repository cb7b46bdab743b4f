#include <fmt/core.h>

#include <algorithm>

#include "analysis/xid_details.hpp"
#include "health/policy/incident_book.hpp"

namespace shakedown::health {
namespace {

using analysis::Action;
using analysis::Rule;

constexpr std::size_t kMaxTextBytes = 240;
constexpr std::size_t kMaxJobs = 64;
constexpr std::size_t kMaxUserCounts = 1024;
constexpr double kAfterJobFaultS = 60;

Remedy remedy_for(Action action, bool injected) {
  if (action == Action::kResetGpu) return Remedy::kResetGpu;
  if (action == Action::kReboot) return Remedy::kReboot;
  if (action == Action::kReplace) return injected ? Remedy::kReboot : Remedy::kReplace;
  return action == Action::kQuarantine ? Remedy::kQuarantine : Remedy::kWait;
}

template <typename Test>
bool any_live_symptom(const Incidents& incidents, const Sighting& sighting, const std::string& part, Test test) {
  return std::ranges::any_of(incidents.list, [&](const Incident& incident) {
    return incident.state != IncidentState::kClosed && incident.injected == sighting.event.injected &&
           std::ranges::any_of(incident.symptoms, [&](const Symptom& kept) { return kept.part == part && test(kept); });
  });
}

// The event's rule, given what the same part did just before.
const Rule& rule_in_context(const Incidents& incidents, const Sighting& sighting, const std::string& part,
                            const Policy& policy) {
  const Rule& rule = policy.rules.rule_for(sighting.event);
  const Rule* milder = analysis::drains(rule.action) ? policy.rules.find(rule.key + ".after_job_fault") : nullptr;
  const auto is_fresh_job_fault = [&](const Symptom& kept) {
    return kept.from_job && sighting.time_unix_s - kept.last_unix_s <= kAfterJobFaultS;
  };
  return milder != nullptr && any_live_symptom(incidents, sighting, part, is_fresh_job_fault) ? *milder : rule;
}

bool has_persisted(const Incidents& incidents, const Sighting& sighting, const Symptom& symptom, const Rule& rule) {
  return rule.persists_s <= 0 || any_live_symptom(incidents, sighting, symptom.part, [&](const Symptom& kept) {
           return kept.name == symptom.name && kept.meaning == symptom.meaning &&
                  sighting.time_unix_s - kept.last_unix_s <= kSteadyGapS &&
                  sighting.time_unix_s - kept.steady_since_unix_s >= rule.persists_s;
         });
}

// On a GPU that several users share, the event is nobody's in particular, and all such events count as one user's.
std::string user_of(const Sighting& sighting) {
  const bool alone = !sighting.jobs.empty() && std::ranges::all_of(sighting.jobs, [&](const JobOnPart& job) {
    return job.user == sighting.jobs.front().user;
  });
  return alone ? sighting.jobs.front().user : "";
}

// Says whether enough users have now met such events on the part, and if so starts the count again.
bool count_user(Incidents& incidents, const Sighting& sighting, const std::string& part, const Policy& policy) {
  auto& counts = incidents.user_counts;
  const UserCount fresh = {part, user_of(sighting), sighting.event.injected, sighting.time_unix_s};
  const auto same_part = [&](const UserCount& count) { return count.part == part && count.injected == fresh.injected; };
  std::erase_if(counts, [&](const UserCount& count) {
    return fresh.last_unix_s - count.last_unix_s > policy.count_window_s ||
           (same_part(count) && count.user == fresh.user);
  });
  if (counts.size() >= kMaxUserCounts) counts.erase(counts.begin());
  counts.push_back(fresh);
  if (std::ranges::count_if(counts, same_part) < policy.count_users) return false;
  std::erase_if(counts, same_part);
  return true;
}

Symptom symptom_of(const Sighting& sighting, std::string part, const Rule& rule) {
  const KernelEvent& event = sighting.event;
  std::string name = analysis::event_name(event);
  if (const auto cited = event.code == 45 ? analysis::cited_xid(event.text) : std::nullopt) {
    name += fmt::format(" after Xid {}", *cited);
  }
  return {.name = std::move(name),
          .part = std::move(part),
          .fault = rule.fault,
          .meaning = rule.meaning,
          .text = event.text.substr(0, kMaxTextBytes),
          .from_job = rule.cause == analysis::Cause::kJob,
          .secondary = rule.cause == analysis::Cause::kConsequence,
          .first_unix_s = sighting.time_unix_s,
          .last_unix_s = sighting.time_unix_s,
          .steady_since_unix_s = sighting.time_unix_s,
          .seen = sighting.from_nvml ? 0 : 1,
          .seen_by_nvml = sighting.from_nvml ? 1 : 0};
}

bool add_jobs(Incident& incident, const Sighting& sighting) {
  bool added = false;
  for (const JobOnPart& job : sighting.jobs) {
    if (incident.jobs.size() >= kMaxJobs || std::ranges::count(incident.jobs, job.job_id) != 0) continue;
    incident.jobs.push_back(job.job_id);
    added = true;
  }
  return added;
}

}  // namespace

bool take_event(Incidents& incidents, const Sighting& sighting, const Policy& policy) {
  std::string part = analysis::event_part(sighting.event);
  const Rule& rule = rule_in_context(incidents, sighting, part, policy);
  Symptom symptom = symptom_of(sighting, std::move(part), rule);
  const Action action = has_persisted(incidents, sighting, symptom, rule) ? rule.action : Action::kRecord;
  const bool counted_enough =
      action == Action::kCount && !sighting.before_first_start && count_user(incidents, sighting, symptom.part, policy);
  symptom.remedy = remedy_for(action, sighting.event.injected);
  symptom.drains = analysis::drains(action) && !sighting.before_first_start;
  symptom.fatal = rule.fatal && analysis::drains(action);

  IncidentState wanted = action >= Action::kCheck || counted_enough ? IncidentState::kSuspected : IncidentState::kNoted;
  if (symptom.drains) wanted = IncidentState::kOpen;
  Incident& incident = incident_for(incidents, symptom, wanted, sighting.event.injected);
  incident.simulated = incident.simulated || sighting.simulated;
  const IncidentState before = incident.state;
  const bool is_new = add_symptom(incident, symptom);
  // A part that has just passed its checks is not checked again for more of the same.
  const bool worth_checking = is_new || counted_enough || sighting.time_unix_s - incident.suspected_unix_s > kQuietS;
  if (wanted == IncidentState::kOpen) {
    open_incident(incident, sighting.time_unix_s);
  } else if (wanted == IncidentState::kSuspected && before == IncidentState::kNoted && worth_checking) {
    incident.state = IncidentState::kSuspected;
    incident.suspected_unix_s = sighting.time_unix_s;
    incident.resolution.clear();
  }
  const bool news = add_jobs(incident, sighting) || is_new || incident.state != before;
  if (news) forget_old(incidents);
  return news;
}

}  // namespace shakedown::health
