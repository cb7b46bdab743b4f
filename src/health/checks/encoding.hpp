#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "health/checks/store.hpp"

// All of the checks' JSON.
namespace shakedown::health {

/// For what passes between our own processes: each probe's facts, Memory, BmcReading, BmcFacts and CommandOutcome.
template <typename T>
std::string encode(const T& value);

/// Nothing for text that is not a T.
template <typename T>
std::optional<T> decode(std::string_view text);

/// One line, of type "inventory".
std::string to_json_line(const InventoryRecord& record);
/// Throws InputError.
InventoryRecord parse_inventory_record(std::string_view text, const std::string& source_name);

/// One line, of type "baseline".
std::string baseline_record(const Baseline& baseline);
/// From either kind of line. Nothing when it is damaged. Throws InputError for a newer schema.
std::optional<Baseline> baseline_in_record(std::string_view text, const std::string& source_name);

}  // namespace shakedown::health
