#include "bench/pairs/settings.hpp"

namespace shakedown::bench::pairs {
namespace {

constexpr double kLongestS = 7 * 24 * 3600;

double read_time_s(const Options& options, const std::string& name) {
  const double seconds = options.duration_s(name);
  if (seconds < 1e-3 || seconds > kLongestS) Options::refuse(name, "must be from 1ms to 7d");
  return seconds;
}

}  // namespace

analysis::Limits ScanSettings::limits(bool shared_cores) const {
  if (shared_cores) return analysis::Limits::on_shared_cores();
  return {.slow_ratio = 1 - tolerance, .fail_ratio = 1 - 1.5 * tolerance};
}

std::vector<Option> with_scan_options(std::vector<Option> own, const ScanDefaults& defaults) {
  own.insert(own.end(),
             {{"scan", 0, "KIND", defaults.scan, "full for every directed pair, quick for O(log N) rounds, or auto"},
              {"duration", 0, "DURATION", "2m", "auto is a full scan when that takes no longer than this"},
              {"pair-time", 0, "DURATION", defaults.pair_time, "how long each transfer runs"},
              {"retest-time", 0, "DURATION", "3m", "the most to spend on retests of suspects"},
              {"timeout", 0, "DURATION", "3s", "give up on a transfer that stands still for this long"},
              {"call-timeout", 0, "DURATION", "30s", "give up on a port whose driver does not answer for this long"},
              {"tolerance", 0, "PERCENT", defaults.tolerance_percent,
               "a part this far below its peers warns, and one 1.5 times as far fails"},
              {"pair-results", 0, "N", "4096", "of a scan with more pairs than this, record only the slowest"}});
  return own;
}

ScanSettings read_scan_settings(const Options& options) {
  ScanSettings settings{.scan_time_s = read_time_s(options, "duration"),
                        .retest_time_s = read_time_s(options, "retest-time"),
                        .pair_time_s = read_time_s(options, "pair-time"),
                        .timeout_s = read_time_s(options, "timeout"),
                        .call_timeout_s = read_time_s(options, "call-timeout"),
                        .tolerance = static_cast<double>(options.integer("tolerance", 1, 60)) / 100,
                        .most_pair_results = static_cast<std::size_t>(options.integer("pair-results", 0, 1 << 30))};
  const std::string kind = options.choice("scan", {"auto", "quick", "full"});
  if (kind != "auto") settings.kind = kind == "quick" ? analysis::ScanKind::kQuick : analysis::ScanKind::kFull;
  return settings;
}

}  // namespace shakedown::bench::pairs
