#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace shakedown::health {

inline constexpr double kHourS = 3600;
inline constexpr double kDayS = 24 * kHourS;

/// What earlier passes saw, under keys that each check makes up. It reads no clock, and its size is bounded.
struct History {
  struct Mark {
    std::int64_t value = 0;
    double time_unix_s = 0;
  };

  /// Keeps `value`, and returns the one before it in this boot.
  std::optional<std::int64_t> exchange(const std::string& key, std::int64_t value);

  /// How far a counter has risen since it was last seen. 0 at first sight, when its count is old history, and after
  /// it was reset.
  std::int64_t rise(const std::string& key, std::int64_t count);

  /// Adds `amount` now, and returns the sum over the last `window_s`, across reboots.
  std::int64_t total(const std::string& key, std::int64_t amount, double window_s);

  std::int64_t rise_in_last_hour(const std::string& key, std::int64_t count) {
    return total(key, rise(key, count), kHourS);
  }

  /// For how long `holds` has been true without a break.
  double held_for_s(const std::string& key, bool holds);

  /// Begins a pass, and forgets what is too old to matter.
  void advance(double to_unix_s, bool has_rebooted);

  double now_unix_s = 0;
  std::map<std::string, Mark> marks;
  std::map<std::string, std::vector<Mark>> amounts;
};

}  // namespace shakedown::health
