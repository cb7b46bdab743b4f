#pragma once

#include <string>
#include <vector>

#include "core/job_record.hpp"

// How `shakedown job ID` shows a job's records. Give them `read_job_history`'s, so that a requeued job shows the fault
// that ended its earlier attempt. The GPUs are those of the latest attempt; events and nodes are those of all.
namespace shakedown::report {

/// Lines for a terminal.
std::string job_text(const std::string& job_id, const std::vector<JobRecord>& records);

/// One JSON object, without a newline. docs/plugin.md describes its keys.
std::string job_json(const std::string& job_id, const std::vector<JobRecord>& records);

}  // namespace shakedown::report
