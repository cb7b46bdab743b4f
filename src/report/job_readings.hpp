#pragma once

#include <string>

#include "core/job_record.hpp"
#include "core/text.hpp"

// A job's GPU and port readings as table cells. What is unknown shows as "-".
namespace shakedown::report {

/// A reading's value as a person reads it, such as "hardware_thermal" for bit 6 of `clock_reasons`.
std::string reading_text(const std::string& reading, const Value& value);

Strings gpu_state_heading();
Strings gpu_state_cells(const PartStates& gpu);

Strings port_heading();
Strings port_cells(const PartStates& port);

}  // namespace shakedown::report
