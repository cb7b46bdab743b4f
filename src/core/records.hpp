#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/fields.hpp"
#include "core/files.hpp"
#include "core/job_record.hpp"
#include "core/statistics.hpp"
#include "core/text.hpp"

// What producers write and the judge reads. docs/records.md describes each key.
namespace shakedown {

/// In order of severity. All but kPass carry a reason.
enum class Status { kPass, kSkip, kWarn, kError, kFail };

std::string_view to_text(Status status);

/// One measurement. `status` says whether it is valid; whether it is fast enough is a finding.
struct Result {
  std::string benchmark;
  std::string metric;
  /// Absent unless the measurement is valid.
  std::optional<double> value;
  std::string unit;
  Status status = Status::kError;
  std::string reason;
  /// What was asked for. Results with equal parameters are comparable, so nothing here may name a node or device.
  Fields params;
  Strings nodes;
  std::string backend;
  bool simulated = false;
  /// The part measured, when that is less than the nodes: "gpu 0000:3b:00".
  std::string component;
  std::optional<int> rank;
  std::optional<Spread> spread;
  /// What was found: device, versions, transport, file system and placement.
  Fields context;
  double time_unix_s = 0;
  bool operator==(const Result&) const = default;
};

struct Finding {
  std::string check;
  Status status = Status::kError;
  std::string reason;
  /// One node's name. A finding about several has `nodes` instead.
  std::string node;
  Strings nodes;
  std::optional<int> rank;
  std::string component;
  /// What to do next.
  std::string advice;
  Fields evidence;
  bool simulated = false;
  bool operator==(const Finding&) const = default;
};

/// Where a benchmark is, so that one that is killed has still said how far it came.
struct Progress {
  std::string phase;
  /// Set on the last record of a benchmark that reached its end.
  bool finished = false;
  double time_unix_s = 0;
  bool operator==(const Progress&) const = default;
};

/// One line of JSON, with `type` and `schema`, and no newline.
std::string to_json_line(const Result& result);
std::string to_json_line(const Finding& finding);
std::string to_json_line(const Progress& progress);
std::string to_json_line(const JobRecord& record);

struct Records {
  std::vector<Result> results;
  std::vector<Finding> findings;
  std::vector<Progress> progress;
  std::vector<JobRecord> jobs;
  /// "FILE:LINE: why" for each line that could not be read. A torn last line is not one of them.
  Strings damaged_lines;
};

/// Adds the records in `text`, ignoring unknown types and keys. Throws InputError for a newer schema.
void parse_records(std::string_view text, const std::string& source_name, Records& records);
Records read_records(const Path& file);

}  // namespace shakedown
