#include "core/fields.hpp"

#include <fmt/core.h>

namespace shakedown {

std::string to_text(const Value& value) {
  return std::visit([](const auto& scalar) { return fmt::format("{}", scalar); }, value);
}

std::string to_text(const Fields& fields) {
  std::string text;
  for (const auto& [key, value] : fields) text += fmt::format("{}{}={}", text.empty() ? "" : " ", key, to_text(value));
  return text;
}

std::string text_field(const Fields& fields, const std::string& key) {
  const auto field = fields.find(key);
  return field == fields.end() ? "" : to_text(field->second);
}

std::optional<double> number_field(const Fields& fields, const std::string& key) {
  const auto field = fields.find(key);
  if (field == fields.end()) return std::nullopt;
  if (const auto* integer = std::get_if<std::int64_t>(&field->second)) return static_cast<double>(*integer);
  if (const auto* real = std::get_if<double>(&field->second)) return *real;
  return std::nullopt;
}

}  // namespace shakedown
