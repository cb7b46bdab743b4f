#include <algorithm>
#include <optional>
#include <tuple>

#include "health/policy/incident_book.hpp"

namespace shakedown::health {
namespace {

constexpr std::size_t kMaxCheckReasonBytes = 240;
constexpr std::size_t kMaxStreaks = 512;
// How long a suspicion waits for checks that cannot tell.
constexpr double kMaxSuspicionS = 3600;

CheckRule rule_for(const CheckResult& result, const Policy& policy) {
  const auto found = policy.checks.find(result.check);
  return found == policy.checks.end() ? CheckRule() : found->second;
}

Symptom symptom_of(const CheckResult& result, const CheckRule& rule) {
  return {.name = result.check,
          .part = result.part,
          .fault = result.check,
          .meaning = short_line(result.reason, kMaxCheckReasonBytes),
          .remedy = rule.record_only ? Remedy::kWait : rule.remedy.value_or(result.remedy),
          .drains = !rule.record_only,
          .fatal = !rule.record_only && rule.fatal.value_or(result.fatal),
          .first_unix_s = result.time_unix_s,
          .last_unix_s = result.time_unix_s,
          .steady_since_unix_s = result.time_unix_s,
          .seen = 1};
}

Streak& streak_for(Incidents& incidents, const CheckResult& result) {
  auto& streaks = incidents.streaks;
  const auto found = std::ranges::find_if(
      streaks, [&](const Streak& streak) { return streak.check == result.check && streak.part == result.part; });
  if (found != streaks.end()) return *found;
  if (streaks.size() >= kMaxStreaks) streaks.erase(std::ranges::min_element(streaks, {}, &Streak::last_unix_s));
  streaks.push_back({.check = result.check, .part = result.part});
  return streaks.back();
}

bool was_taken(const Streak& streak, const CheckResult& result) {
  return result.time_unix_s != 0 && result.time_unix_s == streak.last_unix_s;
}

Incident* self_clearing(Incidents& incidents, const std::string& check, const std::string& part) {
  const auto found = std::ranges::find_if(incidents.list, [&](const Incident& incident) {
    return incident.clears_itself && incident.state == IncidentState::kOpen && incident.fault == check &&
           incident.part == part;
  });
  return found == incidents.list.end() ? nullptr : &*found;
}

// Only a failure that calls for a repair confirms a suspicion: a hot GPU or a leftover process does not.
bool confirms(const Incidents& incidents, const Symptom& symptom) {
  return symptom.remedy != Remedy::kWait && std::ranges::any_of(incidents.list, [&](const Incident& incident) {
           return incident.state == IncidentState::kSuspected && !incident.injected &&
                  incident.suspected_unix_s <= symptom.last_unix_s && is_about(incident, symptom);
         });
}

bool take_failure(Incidents& incidents, const CheckResult& result, const Policy& policy) {
  const CheckRule rule = rule_for(result, policy);
  const bool soft = rule.soft.value_or(result.soft);
  Streak& streak = streak_for(incidents, result);
  if (was_taken(streak, result)) return false;
  streak = {result.check, result.part,       std::min(streak.failures + 1, policy.soft_failures), 0,
            soft,         result.time_unix_s};

  const Symptom symptom = symptom_of(result, rule);
  const bool confirming = confirms(incidents, symptom);
  const bool clears_itself =
      symptom.drains && !confirming &&
      (symptom.remedy == Remedy::kWait || (soft && !symptom.fatal && symptom.remedy < Remedy::kReplace));
  Incident* incident = clears_itself ? self_clearing(incidents, result.check, result.part) : nullptr;
  if (soft && !confirming && incident == nullptr && streak.failures < policy.soft_failures) return false;
  if (incident == nullptr && clears_itself) {
    incident = &new_incident(incidents, result.time_unix_s);
    incident->clears_itself = true;
  }
  if (incident == nullptr) {
    incident = &incident_for(incidents, symptom, symptom.drains ? IncidentState::kOpen : IncidentState::kNoted, false);
  }
  incident->simulated = incident->simulated || result.simulated;
  const IncidentState before = incident->state;
  const bool is_new = add_symptom(*incident, symptom);
  if (symptom.drains) open_incident(*incident, result.time_unix_s);
  return is_new || incident->state != before;
}

// Several failures of one check and part in a round are not repeats, and only the gravest counts.
bool is_gravest(const CheckResult& failure, const CheckResults& results) {
  const auto gravity = [](const CheckResult& result) {
    return std::tuple(!result.soft, result.remedy, result.fatal, &result);
  };
  return std::ranges::none_of(results, [&](const CheckResult& other) {
    return other.status == Status::kFail && other.check == failure.check && other.part == failure.part &&
           gravity(other) > gravity(failure);
  });
}

// The result that shows a failure to be over, if the round has one and nothing in it says otherwise.
const CheckResult* pass_for(const Streak& streak, const CheckResults& results) {
  const CheckResult* pass = nullptr;
  for (const CheckResult& result : results) {
    const bool same_part = result.part == streak.part;
    if (result.check != streak.check || !(same_part || result.part.empty() || streak.part.empty())) continue;
    if (result.status == Status::kFail || result.status == Status::kError) return nullptr;
    if (same_part || result.status != Status::kSkip) pass = &result;
  }
  return pass;
}

bool take_passes(Incidents& incidents, const CheckResults& results, const Policy& policy) {
  bool news = false;
  for (Streak& streak : incidents.streaks) {
    const CheckResult* pass = pass_for(streak, results);
    if (pass == nullptr || was_taken(streak, *pass)) continue;
    streak.failures = 0;
    streak.last_unix_s = pass->time_unix_s;
    Incident* incident = self_clearing(incidents, streak.check, streak.part);
    if (incident != nullptr && ++streak.passes < (streak.soft ? policy.soft_passes : 1)) continue;
    streak.passes = 0;
    if (incident == nullptr) continue;
    close_incident(*incident, pass->time_unix_s, "its check passes again");
    news = true;
  }
  std::erase_if(incidents.streaks, [](const Streak& streak) { return streak.failures == 0 && streak.passes == 0; });
  return news;
}

// Ends a suspicion that this round did not confirm, unless the checks could not tell.
bool dismiss(Incident& incident, const CheckResults& results) {
  bool passed = false;
  bool part_unknown = false;
  bool some_unknown = false;
  std::optional<double> latest_unix_s;
  for (const CheckResult& result : results) {
    if (result.time_unix_s < incident.suspected_unix_s) continue;
    latest_unix_s = std::max(latest_unix_s.value_or(0), result.time_unix_s);
    const bool on_part = !result.part.empty() && std::ranges::count(incident.symptoms, result.part, &Symptom::part) > 0;
    passed = passed || (on_part && result.status == Status::kPass);
    part_unknown = part_unknown || (on_part && result.status == Status::kError);
    some_unknown = some_unknown || result.status == Status::kError;
  }
  if (!latest_unix_s) return false;
  const bool unknown = part_unknown || (!passed && some_unknown && incident.part.starts_with("gpu "));
  if (unknown && *latest_unix_s - incident.suspected_unix_s < kMaxSuspicionS) return false;
  incident.state = IncidentState::kNoted;
  incident.resolution = unknown ? "the checks could not tell" : "no check confirmed it";
  for (Symptom& symptom : incident.symptoms) {
    symptom.remedy = Remedy::kWait;
    symptom.fatal = false;
  }
  return true;
}

}  // namespace

bool take_checks(Incidents& incidents, const CheckResults& results, const Policy& policy) {
  bool news = false;
  for (const CheckResult& result : results) {
    if (result.status == Status::kFail && is_gravest(result, results)) {
      news = take_failure(incidents, result, policy) || news;
    }
  }
  news = take_passes(incidents, results, policy) || news;
  // A lone failure that the guard raises itself is no round of checks.
  if (std::ranges::any_of(results, [](const CheckResult& result) { return result.status != Status::kFail; })) {
    for (Incident& incident : incidents.list) {
      if (incident.state == IncidentState::kSuspected) news = dismiss(incident, results) || news;
    }
  }
  forget_old(incidents);
  return news;
}

}  // namespace shakedown::health
