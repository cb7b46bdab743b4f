#include "health/checks/history.hpp"

#include <algorithm>

namespace shakedown::health {

std::optional<std::int64_t> History::exchange(const std::string& key, std::int64_t value) {
  const auto found = marks.find(key);
  const auto before = found == marks.end() ? std::nullopt : std::optional(found->second.value);
  marks[key] = {value, now_unix_s};
  return before;
}

std::int64_t History::rise(const std::string& key, std::int64_t count) {
  return std::max<std::int64_t>(count - exchange(key, count).value_or(count), 0);
}

std::int64_t History::total(const std::string& key, std::int64_t amount, double window_s) {
  std::vector<Mark>& series = amounts[key];
  std::erase_if(series, [&](const Mark& mark) { return now_unix_s - mark.time_unix_s > window_s; });
  constexpr double kSlotsInWindow = 12;
  if (amount > 0 && !series.empty() && now_unix_s - series.back().time_unix_s < window_s / kSlotsInWindow) {
    series.back().value += amount;
  } else if (amount > 0) {
    series.push_back({amount, now_unix_s});
  }
  std::int64_t sum = 0;
  for (const Mark& mark : series) sum += mark.value;
  if (series.empty()) amounts.erase(key);
  return sum;
}

double History::held_for_s(const std::string& key, bool holds) {
  if (!holds) {
    marks.erase(key);
    return 0;
  }
  const auto now = static_cast<std::int64_t>(now_unix_s);
  const std::int64_t since = exchange(key, now).value_or(now);
  marks[key].value = since;
  return static_cast<double>(now - since);
}

void History::advance(double to_unix_s, bool has_rebooted) {
  // After a reboot the counters restart, or count the reboot itself. After a gap, a rise would look sudden.
  constexpr double kLongestGapS = 6 * kHourS;
  constexpr double kLongestWindowS = 30 * kDayS;
  if (has_rebooted || to_unix_s < now_unix_s - kHourS || to_unix_s - now_unix_s > kLongestGapS) marks.clear();
  now_unix_s = to_unix_s;
  std::erase_if(marks, [&](const auto& entry) { return now_unix_s - entry.second.time_unix_s > kDayS; });
  std::erase_if(amounts, [&](const auto& entry) {
    const double age_s = entry.second.empty() ? -kDayS : now_unix_s - entry.second.back().time_unix_s;
    return age_s < -kHourS || age_s > kLongestWindowS;
  });
}

}  // namespace shakedown::health
