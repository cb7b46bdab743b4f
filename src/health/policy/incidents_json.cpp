#include "core/json.hpp"
#include "health/policy/incidents.hpp"

namespace shakedown::health {
namespace {

// A word from a later release reads as the most cautious one, so that no fault is lost.
Remedy remedy_in(const Json& in) {
  const std::string word = in.value("remedy", "wait");
  for (const Remedy remedy : kRemedies) {
    if (remedy_name(remedy) == word) return remedy;
  }
  return Remedy::kQuarantine;
}

IncidentState state_in(const Json& in) {
  const std::string word = in.value("state", "");
  for (const IncidentState state : {IncidentState::kNoted, IncidentState::kSuspected, IncidentState::kClosed}) {
    if (state_name(state) == word) return state;
  }
  return IncidentState::kOpen;
}

}  // namespace

void to_json(Json& out, const Symptom& value) {
  out = {{"remedy", remedy_name(value.remedy)},
         {"count", value.count()},
         {"name", value.name},
         {"part", value.part},
         {"fault", value.fault},
         {"meaning", value.meaning},
         {"text", value.text},
         {"drains", value.drains},
         {"fatal", value.fatal},
         {"from_job", value.from_job},
         {"secondary", value.secondary},
         {"first_unix_s", value.first_unix_s},
         {"last_unix_s", value.last_unix_s},
         {"steady_since_unix_s", value.steady_since_unix_s},
         {"seen", value.seen},
         {"seen_by_nvml", value.seen_by_nvml}};
}

void from_json(const Json& in, Symptom& value) {
  value.remedy = remedy_in(in);
  read_key(in, "name", value.name);
  read_key(in, "part", value.part);
  read_key(in, "fault", value.fault);
  read_key(in, "meaning", value.meaning);
  read_key(in, "text", value.text);
  read_key(in, "drains", value.drains);
  read_key(in, "fatal", value.fatal);
  read_key(in, "from_job", value.from_job);
  read_key(in, "secondary", value.secondary);
  read_key(in, "first_unix_s", value.first_unix_s);
  read_key(in, "last_unix_s", value.last_unix_s);
  read_key(in, "steady_since_unix_s", value.steady_since_unix_s);
  read_key(in, "seen", value.seen);
  read_key(in, "seen_by_nvml", value.seen_by_nvml);
}

void to_json(Json& out, const Incident& value) {
  out = {{"state", state_name(value.state)},
         {"remedy", remedy_name(value.remedy)},
         {"id", value.id},
         {"fault", value.fault},
         {"part", value.part},
         {"summary", value.summary},
         {"fatal", value.fatal},
         {"injected", value.injected},
         {"simulated", value.simulated},
         {"clears_itself", value.clears_itself},
         {"first_unix_s", value.first_unix_s},
         {"last_unix_s", value.last_unix_s},
         {"suspected_unix_s", value.suspected_unix_s},
         {"opened_unix_s", value.opened_unix_s},
         {"closed_unix_s", value.closed_unix_s},
         {"resolution", value.resolution},
         {"symptoms", value.symptoms},
         {"jobs", value.jobs}};
}

void from_json(const Json& in, Incident& value) {
  value.state = state_in(in);
  value.remedy = remedy_in(in);
  read_key(in, "id", value.id);
  read_key(in, "fault", value.fault);
  read_key(in, "part", value.part);
  read_key(in, "summary", value.summary);
  read_key(in, "fatal", value.fatal);
  read_key(in, "injected", value.injected);
  read_key(in, "simulated", value.simulated);
  read_key(in, "clears_itself", value.clears_itself);
  read_key(in, "first_unix_s", value.first_unix_s);
  read_key(in, "last_unix_s", value.last_unix_s);
  read_key(in, "suspected_unix_s", value.suspected_unix_s);
  read_key(in, "opened_unix_s", value.opened_unix_s);
  read_key(in, "closed_unix_s", value.closed_unix_s);
  read_key(in, "resolution", value.resolution);
  read_key(in, "symptoms", value.symptoms);
  read_key(in, "jobs", value.jobs);
}

void to_json(Json& out, const UserCount& value) {
  out = {{"part", value.part}, {"user", value.user}, {"injected", value.injected}, {"last_unix_s", value.last_unix_s}};
}

void from_json(const Json& in, UserCount& value) {
  read_key(in, "part", value.part);
  read_key(in, "user", value.user);
  read_key(in, "injected", value.injected);
  read_key(in, "last_unix_s", value.last_unix_s);
}

void to_json(Json& out, const Streak& value) {
  out = {{"check", value.check},   {"part", value.part}, {"failures", value.failures},
         {"passes", value.passes}, {"soft", value.soft}, {"last_unix_s", value.last_unix_s}};
}

void from_json(const Json& in, Streak& value) {
  read_key(in, "check", value.check);
  read_key(in, "part", value.part);
  read_key(in, "failures", value.failures);
  read_key(in, "passes", value.passes);
  read_key(in, "soft", value.soft);
  read_key(in, "last_unix_s", value.last_unix_s);
}

void to_json(Json& out, const Incidents& value) {
  out = {
      {"list", value.list}, {"last_id", value.last_id}, {"user_counts", value.user_counts}, {"streaks", value.streaks}};
}

void from_json(const Json& in, Incidents& value) {
  read_key(in, "list", value.list);
  read_key(in, "last_id", value.last_id);
  read_key(in, "user_counts", value.user_counts);
  read_key(in, "streaks", value.streaks);
}

}  // namespace shakedown::health
