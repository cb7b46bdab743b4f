#pragma once

// A heavy header: include it from source files only.

#include <functional>
#include <nlohmann/json.hpp>

#include "core/records.hpp"

namespace nlohmann {

template <typename T>
struct adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) { out = value ? json(*value) : json(); }
  static void from_json(const json& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional<T>(in.get<T>());
  }
};

template <>
struct adl_serializer<shakedown::Value> {
  static void to_json(json& out, const shakedown::Value& value);
  static void from_json(const json& in, shakedown::Value& value);
};

}  // namespace nlohmann

namespace shakedown {

using Json = nlohmann::json;

/// Raised only by a change that an older reader would misread.
inline constexpr int kSchema = 1;

/// Adds `type` and `schema`.
Json tagged(std::string_view type, Json object);

/// JSON text, with invalid UTF-8 replaced. One line unless `indent` is given.
std::string dump_json(const Json& json, int indent = -1);

/// One tagged object. Throws InputError, naming `source_name`, when it is not one or has a newer schema.
Json parse_tagged_json(std::string_view text, const std::string& source_name);

/// Calls `visit(type, object)` for each line, and returns "SOURCE:LINE: why" for those that are damaged.
/// A torn last line is passed over. Throws InputError for a newer schema.
Strings for_each_json_line(std::string_view text, const std::string& source_name,
                           const std::function<void(const std::string&, const Json&)>& visit);

/// Reads `key` into `target` when the object has it.
template <typename T>
void read_key(const Json& object, const char* key, T& target) {
  if (const auto found = object.find(key); found != object.end() && !found->is_null())
    target = found->template get<T>();
}

void to_json(Json& out, Status status);
void from_json(const Json& in, Status& status);
void to_json(Json& out, const Result& result);
void from_json(const Json& in, Result& result);
void to_json(Json& out, const Finding& finding);
void from_json(const Json& in, Finding& finding);
void to_json(Json& out, const GpuInfo& gpu);
void from_json(const Json& in, GpuInfo& gpu);
void to_json(Json& out, const KernelEvent& event);
void from_json(const Json& in, KernelEvent& event);
void to_json(Json& out, const JobRecord& record);
void from_json(const Json& in, JobRecord& record);

}  // namespace shakedown
