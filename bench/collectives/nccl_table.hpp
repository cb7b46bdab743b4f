#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "bench/collectives/settings.hpp"
#include "core/records.hpp"

namespace shakedown::bench::collectives {

/// One sweep in the layout of nccl-tests, for the scripts that read it. Whatever that has no column for is a comment.
class NcclTable {
 public:
  explicit NcclTable(const Case& what) : what_(what) {}

  [[nodiscard]] std::string heading(const Settings& settings, const Stage& stage, const std::vector<Place>& places,
                                    const std::string& backend, bool simulated) const;
  /// The records of one size. Of several groups, the slowest gives the time, and their wrong elements add up.
  std::string row(const Records& records);
  [[nodiscard]] std::string footer() const;

 private:
  std::string half_row(const std::vector<Result>& results, const std::string& placement);

  Case what_;
  std::string transport_;
  std::int64_t failed_checks_ = 0;
  std::vector<double> busbw_bytes_per_s_;
};

}  // namespace shakedown::bench::collectives
