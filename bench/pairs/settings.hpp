#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "analysis/pairs/localise.hpp"
#include "analysis/pairs/schedule.hpp"
#include "core/options.hpp"

namespace shakedown::bench::pairs {

struct ScanSettings {
  /// None for a full scan where that fits `scan_time_s`, and otherwise a quick one.
  std::optional<analysis::ScanKind> kind;
  double scan_time_s = 0;
  double retest_time_s = 0;
  double pair_time_s = 0;
  /// How long a transfer may stand still.
  double timeout_s = 0;
  /// How long a call into a driver may take.
  double call_timeout_s = 0;
  /// The share below its peers from which a part is slow.
  double tolerance = 0;
  std::size_t most_pair_results = 0;

  [[nodiscard]] analysis::Limits limits(bool shared_cores) const;
};

/// Where the two benchmarks differ.
struct ScanDefaults {
  std::string scan;
  std::string pair_time;
  std::string tolerance_percent;
};

/// The benchmark's `own` options, and then those of the scan.
std::vector<Option> with_scan_options(std::vector<Option> own, const ScanDefaults& defaults);
ScanSettings read_scan_settings(const Options& options);

}  // namespace shakedown::bench::pairs
