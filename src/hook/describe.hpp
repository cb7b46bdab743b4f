#pragma once

#include <functional>
#include <vector>

#include "hook/workers.hpp"

// Puts what a child process reads of the hardware into jobs' records.
namespace shakedown::hook {

/// With one child, gives each `started` job its GPUs, topology, versions and start readings, and each `ended` job its
/// end readings, or the reason why they are unknown. `meanwhile` runs ten times a second until the child is done.
void describe_jobs(const Context& context, const std::vector<SpooledJob*>& started,
                   const std::vector<SpooledJob*>& ended, const std::function<void()>& meanwhile);

/// Whether a part still waits for its end readings.
bool lacks_end_readings(const JobRecord& record);

/// Gives those parts the reason why they have none.
void give_up_end_readings(JobRecord& record, const std::string& reason);

/// Start readings that were taken after a short job had ended are its end readings.
void move_late_readings(JobRecord& record, double ended_unix_s);

/// Makes end readings unknown that were taken after that time, or would be.
void drop_readings_after(JobRecord& record, double latest_unix_s);

}  // namespace shakedown::hook
