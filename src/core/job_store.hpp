#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/files.hpp"
#include "core/job_record.hpp"

// The shared folder in which the plugin publishes job records: THOUSANDS/JOB/NODE.ATTEMPT.json. Finding a job lists
// only that job's own folder.
namespace shakedown {

/// The site's records_dir. Nothing when the site has no plugin.
std::optional<Path> job_store_dir();

/// The latest published record of each node, in node order. Empty when there is no plugin or no such job.
/// Throws InputError when `raw_job_id` is not a number, or the records are another user's.
std::vector<JobRecord> read_job_records(const std::string& raw_job_id);
std::vector<JobRecord> read_job_records(const Path& store, const std::string& raw_job_id);

/// The same, with the earlier attempts of a requeued job too, by attempt and then by node: the fault that ended an
/// attempt is in that attempt's record.
std::vector<JobRecord> read_job_history(const std::string& raw_job_id);
std::vector<JobRecord> read_job_history(const Path& store, const std::string& raw_job_id);

/// Where a record belongs, relative to the store. Throws InputError for an id or node that cannot name a file.
Path job_record_path(const JobRecord& record);

/// For an id such as "123_4" or "123+1", the file that holds the raw id: THOUSANDS/123_4. Nothing for any other text.
std::optional<Path> job_alias_path(const std::string& id);

/// The raw id of the job that users know as `id`, when a node has published it. Throws InputError for another user's.
std::optional<std::string> published_raw_id(const Path& store, const std::string& id);

}  // namespace shakedown
