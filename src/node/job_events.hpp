#pragma once

#include <string>

#include "core/job_record.hpp"

namespace shakedown::node {

/// Whether the event is the job's: it names one of the job's GPUs, and not another job's MIG slice, or it names no GPU,
/// as a fault in an NVSwitch does. A job to which Slurm gave no GPU has no events. In doubt an event is kept.
bool concerns(const JobRecord& record, const KernelEvent& event);

/// Adds an event that concerns the job, and says whether `events` grew. In a flood it counts the repeats of a fault
/// instead, so that a different fault still finds room.
bool credit_event(JobRecord& record, const KernelEvent& event);

/// Adds a reason to `events_unknown`, unless it is there or empty, and says whether it did.
bool note_missed_events(JobRecord& record, const std::string& reason);

}  // namespace shakedown::node
