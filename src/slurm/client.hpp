#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/process.hpp"

// Slurm is reached through its commands. They work for a tenant on every release, where libslurm must match the
// cluster's own.
namespace shakedown::slurm {

/// Throws RunError, saying what to do, when Slurm's commands are missing or its controller does not answer.
void require_slurm();

/// Without the variables of the job that we run in, or the user's defaults for Slurm's commands. Both would leak into
/// the jobs that we submit and the output that we parse.
Environment outside_any_job(Environment environment);

/// Runs a Slurm command once, with a deadline.
Outcome call(const Strings& argv);

/// Whether a command failed because the controller did not answer. It may still have taken effect.
bool controller_is_away(const Outcome& outcome);

/// The output of a command that only reads. It outlasts a controller's restart, and then throws RunError.
std::string query(const Strings& argv);

/// Separates fields in the formats that we ask for, since '|' is legal in names.
inline constexpr char kSeparator = '\x1f';

std::string format_of(const Strings& fields);

/// Rows of `width` fields. Slurm escapes nothing, so only the last field may hold users' text, newlines included.
std::vector<Strings> parse_rows(std::string_view text, std::size_t width);

/// "" for Slurm's spellings of nothing, such as "(null)".
std::string or_empty(const std::string& field);

}  // namespace shakedown::slurm
