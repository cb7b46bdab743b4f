#include "core/records.hpp"

#include <array>

#include "core/json.hpp"

namespace shakedown {
namespace {

constexpr std::array<std::string_view, 5> kStatusNames{"pass", "skip", "warn", "error", "fail"};

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Spread, samples, min, median, mean, max, stddev)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, phase, finished, time_unix_s)

std::string_view to_text(Status status) { return kStatusNames.at(static_cast<std::size_t>(status)); }

void to_json(Json& out, Status status) { out = to_text(status); }

void from_json(const Json& in, Status& status) {
  const auto* name = std::ranges::find(kStatusNames, in.get<std::string>());
  if (name == kStatusNames.end()) throw std::invalid_argument("unknown status " + dump_json(in));
  status = static_cast<Status>(name - kStatusNames.begin());
}

void to_json(Json& out, const Result& result) {
  out = tagged("result", {{"benchmark", result.benchmark},
                          {"metric", result.metric},
                          {"value", result.value},
                          {"unit", result.unit},
                          {"status", result.status},
                          {"params", result.params},
                          {"nodes", result.nodes},
                          {"backend", result.backend},
                          {"simulated", result.simulated},
                          {"context", result.context},
                          {"time_unix_s", result.time_unix_s}});
  if (!result.reason.empty()) out["reason"] = result.reason;
  if (!result.component.empty()) out["component"] = result.component;
  if (result.rank) out["rank"] = *result.rank;
  if (result.spread) out["spread"] = *result.spread;
}

void from_json(const Json& in, Result& result) {
  in.at("benchmark").get_to(result.benchmark);
  in.at("metric").get_to(result.metric);
  in.at("status").get_to(result.status);
  read_key(in, "value", result.value);
  read_key(in, "unit", result.unit);
  read_key(in, "reason", result.reason);
  read_key(in, "params", result.params);
  read_key(in, "nodes", result.nodes);
  read_key(in, "backend", result.backend);
  read_key(in, "simulated", result.simulated);
  read_key(in, "component", result.component);
  read_key(in, "rank", result.rank);
  read_key(in, "spread", result.spread);
  read_key(in, "context", result.context);
  read_key(in, "time_unix_s", result.time_unix_s);
  if (result.status == Status::kPass && !result.value) throw std::invalid_argument("a pass without a value");
}

void to_json(Json& out, const Finding& finding) {
  out = tagged("finding", {{"check", finding.check},
                           {"status", finding.status},
                           {"reason", finding.reason},
                           {"simulated", finding.simulated}});
  if (!finding.node.empty()) out["node"] = finding.node;
  if (!finding.nodes.empty()) out["nodes"] = finding.nodes;
  if (finding.rank) out["rank"] = *finding.rank;
  if (!finding.component.empty()) out["component"] = finding.component;
  if (!finding.advice.empty()) out["advice"] = finding.advice;
  if (!finding.evidence.empty()) out["evidence"] = finding.evidence;
}

void from_json(const Json& in, Finding& finding) {
  in.at("check").get_to(finding.check);
  in.at("status").get_to(finding.status);
  read_key(in, "reason", finding.reason);
  read_key(in, "node", finding.node);
  read_key(in, "nodes", finding.nodes);
  read_key(in, "rank", finding.rank);
  read_key(in, "component", finding.component);
  read_key(in, "advice", finding.advice);
  read_key(in, "evidence", finding.evidence);
  read_key(in, "simulated", finding.simulated);
}

std::string to_json_line(const Result& result) { return dump_json(result); }
std::string to_json_line(const Finding& finding) { return dump_json(finding); }
std::string to_json_line(const Progress& progress) { return dump_json(tagged("progress", progress)); }
std::string to_json_line(const JobRecord& record) { return dump_json(record); }

void parse_records(std::string_view text, const std::string& source_name, Records& records) {
  const Strings damaged = for_each_json_line(text, source_name, [&](const std::string& type, const Json& object) {
    if (type == "result") records.results.push_back(object.get<Result>());
    if (type == "finding") records.findings.push_back(object.get<Finding>());
    if (type == "progress") records.progress.push_back(object.get<Progress>());
    if (type == "job") records.jobs.push_back(object.get<JobRecord>());
  });
  records.damaged_lines.insert(records.damaged_lines.end(), damaged.begin(), damaged.end());
}

Records read_records(const Path& file) {
  Records records;
  parse_records(read_file(file), file.string(), records);
  return records;
}

}  // namespace shakedown
