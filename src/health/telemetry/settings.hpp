#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/site_config.hpp"
#include "core/toml_table.hpp"

namespace shakedown::health {

struct Retention {
  double age_s = 0;
  std::uint64_t bytes = 0;
};

/// [telemetry] in shakedown.toml. docs/telemetry.md describes each key.
struct TelemetrySettings {
  static constexpr double kDayS = 24 * 3600;

  Path folder;
  Path textfile;
  Strings command;
  std::string webhook;
  /// Holds the webhook's URL, when that is a secret.
  std::optional<Path> webhook_file;
  double notify_timeout_s = 10;
  double sample_interval_s = 300;
  Retention samples = {30 * kDayS, std::uint64_t{256} << 20};
  Retention events = {366 * kDayS, std::uint64_t{64} << 20};

  [[nodiscard]] bool has_webhook() const { return !webhook.empty() || webhook_file; }
};

/// `file` is the whole of shakedown.toml. Throws InputError, naming the line.
TelemetrySettings parse_telemetry_settings(const TomlTable& file, const SiteConfig& site, const std::string& node);

/// An http or https URL, with nothing in it that needs quoting.
bool is_web_url(std::string_view text);

}  // namespace shakedown::health
