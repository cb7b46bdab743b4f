#include "core/json.hpp"

#include <fmt/core.h>

#include "core/error.hpp"

namespace nlohmann {

void adl_serializer<shakedown::Value>::to_json(json& out, const shakedown::Value& value) {
  std::visit([&](const auto& scalar) { out = scalar; }, value);
}

void adl_serializer<shakedown::Value>::from_json(const json& in, shakedown::Value& value) {
  if (in.is_boolean()) {
    value = in.get<bool>();
  } else if (in.is_number_integer()) {
    value = in.get<std::int64_t>();
  } else if (in.is_number()) {
    value = in.get<double>();
  } else {
    value = in.is_string() ? in.get<std::string>() : shakedown::dump_json(in);
  }
}

}  // namespace nlohmann

namespace shakedown {
namespace {

constexpr int kMaxDepth = 32;

// Throws std::invalid_argument for text that is not a record, and InputError for a record that is too new.
Json parse_record(std::string_view text, const std::string& source_name) {
  const auto limit_depth = [](int depth, Json::parse_event_t, Json&) {
    if (depth > kMaxDepth) throw std::invalid_argument(fmt::format("nested deeper than {} levels", kMaxDepth));
    return true;
  };
  Json object = Json::parse(text, limit_depth, false);
  if (!object.is_object()) throw std::invalid_argument("not a JSON object");
  if (!object["type"].is_string() || !object["schema"].is_number()) throw std::invalid_argument("no type or schema");
  if (object["schema"] > kSchema) {
    throw InputError(fmt::format("{} has schema {}, and this Shakedown reads up to {}: use a newer Shakedown",
                                 source_name, object["schema"].dump(), kSchema));
  }
  return object;
}

}  // namespace

Json tagged(std::string_view type, Json object) {
  object["type"] = type;
  object["schema"] = kSchema;
  return object;
}

std::string dump_json(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json parse_tagged_json(std::string_view text, const std::string& source_name) {
  try {
    return parse_record(text, source_name);
  } catch (const std::invalid_argument& error) {
    throw InputError(fmt::format("{} is damaged: {}", source_name, error.what()));
  }
}

Strings for_each_json_line(std::string_view text, const std::string& source_name,
                           const std::function<void(const std::string&, const Json&)>& visit) {
  Strings damaged;
  const Strings lines = split_lines(text);
  for (std::size_t index = 0; index < lines.size(); ++index) {
    if (trim(lines[index]).empty()) continue;
    try {
      const Json object = parse_record(lines[index], source_name);
      visit(object["type"].get<std::string>(), object);
    } catch (const InputError&) {
      throw;
    } catch (const std::exception& error) {
      const bool torn = index + 1 == lines.size() && !text.ends_with('\n');
      if (!torn) damaged.push_back(fmt::format("{}:{}: {}", source_name, index + 1, error.what()));
    }
  }
  return damaged;
}

}  // namespace shakedown
