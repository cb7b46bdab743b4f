#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

// What shakedown-redfish reads from a BMC.
namespace shakedown::health {

struct BmcSensor {
  /// CHASSIS/NAME
  std::string name;
  std::optional<double> reading;
  std::string unit;
  /// Redfish's "OK", "Warning" or "Critical". Empty when the BMC does not say.
  std::string health;
};

struct BmcEvent {
  /// The address of its log.
  std::string log;
  /// Unique on this BMC, also after a log is cleared.
  std::string id;
  /// As the BMC gives it. Its clock may be wrong.
  std::string created;
  /// "Warning" or "Critical".
  std::string severity;
  std::string message;
};

struct BmcReading {
  std::vector<BmcSensor> sensors;
  /// The latest entries of each log that are above "OK", and not resolved.
  std::vector<BmcEvent> events;
  /// The logs that were read to their end.
  std::set<std::string> logs;
  std::map<std::string, std::string> firmware;
  /// Why the sensors, the events or the firmware may be incomplete, under those three words.
  std::map<std::string, std::string> problems;
};

/// The latest poll, and what is kept of those before it.
struct BmcFacts {
  BmcReading reading;
  double time_unix_s = 0;
  /// When each event was first seen, but for those in a log's first reading, which are old history.
  std::map<std::string, double> news_unix_s;
};

/// A log that could not be read this time keeps its events.
BmcFacts add_poll(const BmcFacts& before, BmcReading reading, double now_unix_s);

}  // namespace shakedown::health
