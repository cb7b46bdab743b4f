#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>

namespace shakedown {

/// A JSON scalar. Integers go in as std::int64_t.
using Value = std::variant<bool, std::int64_t, double, std::string>;

/// Named scalars: the parameters of a result, or the evidence of a finding.
using Fields = std::map<std::string, Value>;

std::string to_text(const Value& value);

/// "key=value key=value", in key order.
std::string to_text(const Fields& fields);

/// The field as text, or "" when it is absent.
std::string text_field(const Fields& fields, const std::string& key);

/// The field as a number, when it is one.
std::optional<double> number_field(const Fields& fields, const std::string& key);

}  // namespace shakedown
