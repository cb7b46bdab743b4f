// The BMC's sensors and events.

#include <fmt/core.h>

#include <algorithm>

#include "core/units.hpp"
#include "health/checks/catalogue.hpp"

namespace shakedown::health {
namespace {

// The result for a BMC of which nothing can be said.
std::optional<CheckResult> without_poll(const Facts& facts) {
  const RedfishSettings& settings = facts.settings.redfish;
  if (settings.url.empty()) return skip("Redfish is not configured");
  if (!facts.bmc) return unknown("the first poll of the BMC has not ended");
  const double age_s = facts.now_unix_s - facts.bmc->time_unix_s;
  if (age_s < 2 * (settings.interval_s + settings.deadline_s + facts.settings.interval_s)) return std::nullopt;
  return unknown("the last poll of the BMC was " + format_duration(age_s) + " ago");
}

CheckResult unless_incomplete(const BmcReading& reading, const std::string& subject, CheckResult result) {
  return reading.problems.contains(subject) ? unknown(reading.problems.at(subject)) : std::move(result);
}

}  // namespace

BmcFacts add_poll(const BmcFacts& before, BmcReading reading, double now_unix_s) {
  BmcFacts after{.reading = std::move(reading), .time_unix_s = now_unix_s};
  const std::set<std::string> read_now = after.reading.logs;
  std::erase_if(after.reading.events, [&](const BmcEvent& event) { return !read_now.contains(event.log); });
  for (const BmcEvent& event : after.reading.events) {
    const bool is_known = std::ranges::count(before.reading.events, event.id, &BmcEvent::id) > 0;
    if (!is_known && before.reading.logs.contains(event.log)) after.news_unix_s[event.id] = now_unix_s;
  }
  for (const BmcEvent& event : before.reading.events) {
    if (!read_now.contains(event.log)) after.reading.events.push_back(event);
  }
  after.reading.logs.insert(before.reading.logs.begin(), before.reading.logs.end());
  for (const auto& [id, seen_unix_s] : before.news_unix_s) {
    if (now_unix_s - seen_unix_s < kDayS) after.news_unix_s[id] = seen_unix_s;
  }
  return after;
}

CheckResults check_bmc_sensors(const Facts& facts, History&) {
  if (auto result = without_poll(facts)) return {*result};
  const BmcReading& reading = facts.bmc->reading;
  // A BMC has hundreds of sensors, so only those in trouble are parts.
  CheckResults results;
  for (const BmcSensor& sensor : reading.sensors) {
    if (sensor.health != "Warning" && sensor.health != "Critical") continue;
    if (matches_any(facts.settings.ignore, "sensor " + sensor.name)) continue;
    const std::string value = sensor.reading ? fmt::format(" at {:g} {}", *sensor.reading, sensor.unit) : "";
    const std::string why(trim(fmt::format("the BMC rates it {}{}", sensor.health, value)));
    const bool drains = facts.settings.redfish.drain && sensor.health == "Critical";
    results.push_back(about("sensor " + sensor.name, drains ? fail(why) : warn(why)));
  }
  if (results.empty() || reading.problems.contains("sensors")) {
    const CheckResult all =
        reading.sensors.empty() ? skip("the BMC offers no sensor") : pass(count_of(reading.sensors.size(), "sensor"));
    results.push_back(unless_incomplete(reading, "sensors", all));
  }
  return results;
}

CheckResults check_bmc_events(const Facts& facts, History&) {
  if (auto result = without_poll(facts)) return {*result};
  std::vector<const BmcEvent*> news;
  for (const BmcEvent& event : facts.bmc->reading.events) {
    const auto seen = facts.bmc->news_unix_s.find(event.id);
    if (seen != facts.bmc->news_unix_s.end() && facts.now_unix_s - seen->second < kDayS) news.push_back(&event);
  }
  if (news.empty()) return {unless_incomplete(facts.bmc->reading, "events", pass())};
  const BmcEvent& worst = **std::ranges::max_element(news, {}, [&](const BmcEvent* event) {
    return std::tuple(event->severity == "Critical", facts.bmc->news_unix_s.at(event->id), event->created);
  });
  return {warn(fmt::format("{} in the last day, such as {}: {}", count_of(news.size(), "new BMC event"), worst.severity,
                           worst.message))};
}

}  // namespace shakedown::health
