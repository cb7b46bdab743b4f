#include "report/job_view.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/hostlist.hpp"
#include "core/json.hpp"
#include "core/time.hpp"
#include "core/units.hpp"

namespace shakedown::report {
namespace {

using JobRecords = std::vector<JobRecord>;

int latest_attempt(const JobRecords& records) {
  int latest = 0;
  for (const JobRecord& record : records) latest = std::max(latest, record.attempt);
  return latest;
}

bool is_simulated(const JobRecords& records) { return std::ranges::any_of(records, &JobRecord::simulated); }

std::string or_dash(const std::string& text) { return text.empty() ? "-" : text; }

std::string bytes_text(std::optional<double> bytes) {
  // A record's owner can edit it on some file systems, so no number is taken on trust.
  constexpr double kMostBytes = 1e18;
  return bytes && *bytes >= 0 && *bytes < kMostBytes ? format_bytes(static_cast<std::uint64_t>(*bytes)) : "-";
}

std::string section(const std::string& title, const std::vector<Strings>& rows_with_heading) {
  return rows_with_heading.size() < 2 ? "" : fmt::format("\n{}\n{}", title, format_table(rows_with_heading, "  "));
}

// Attempts are named only for a job that was requeued.
std::string node_label(const JobRecord& record, int latest) {
  return latest == 0 ? record.node : fmt::format("{} (attempt {})", record.node, record.attempt);
}

std::string headline(const std::string& job_id, const JobRecords& records) {
  const int latest = latest_attempt(records);
  NodeSet nodes;
  std::size_t gpus = 0;
  std::size_t events = 0;
  bool gpus_unknown = false;
  bool events_unknown = false;
  for (const JobRecord& record : records) {
    events += record.events.size() + static_cast<std::size_t>(std::max<std::int64_t>(record.events_omitted, 0));
    events_unknown |= !record.events_unknown.empty();
    if (record.attempt != latest) continue;
    nodes.insert(record.node);
    gpus += record.gpus.size();
    gpus_unknown |= !record.gpus_unknown.empty();
  }
  const auto counted = [](std::size_t count, bool unknown, const char* noun) {
    if (unknown && count == 0) return fmt::format("{}s unknown", noun);
    if (count == 0) return fmt::format("no {}s", noun);
    return (unknown ? "at least " : "") + count_of(count, noun);
  };
  std::string text =
      printable(fmt::format("Job {} on {}: {}, {}", job_id, compress_hostlist(nodes),
                            counted(gpus, gpus_unknown, "GPU"), counted(events, events_unknown, "event")));
  if (latest > 0) text += ", requeued " + count_of(static_cast<std::size_t>(latest), "time");
  return text + (is_simulated(records) ? "\nSIMULATED: the GPUs are stand-ins.\n" : "\n");
}

std::string event_name(const KernelEvent& event) {
  if (event.kind == "gpu_lost") return "GPU lost";
  const std::string name = event.kind == "xid" ? "Xid" : event.kind == "sxid" ? "SXid" : event.kind;
  return event.code ? fmt::format("{} {}", name, *event.code) : name;
}

std::string events_section(const JobRecords& records) {
  const int latest = latest_attempt(records);
  std::vector<Strings> rows{{"NODE", "EVENT", "PCI", "MESSAGE"}};
  bool any_without_gpus = false;
  for (const JobRecord& record : records) {
    const std::string node = node_label(record, latest);
    for (const KernelEvent& event : record.events) {
      rows.push_back({node, event_name(event) + (event.injected ? " (injected)" : ""), or_dash(event.pci), event.text});
    }
    if (record.events_omitted > 0) rows.push_back({node, "-", "-", fmt::format("{} more", record.events_omitted)});
    any_without_gpus |= !record.events.empty() && (record.gpus.empty() || !record.gpus_unknown.empty());
  }
  const char* const caution = "  Where the job's GPUs are none or unknown, these are the whole node's events.\n";
  return section("Events", rows) + (any_without_gpus ? caution : "");
}

std::string gpus_section(const JobRecords& records) {
  const int latest = latest_attempt(records);
  std::vector<Strings> rows{{"NODE", "INDEX", "PCI", "UUID", "MODEL", "NUMA", "NICS"}};
  for (const JobRecord& record : records) {
    if (record.attempt != latest) continue;
    for (const GpuInfo& gpu : record.gpus) {
      rows.push_back({record.node, std::to_string(gpu.index), gpu.pci, or_dash(gpu.uuid), or_dash(gpu.name),
                      gpu.numa_node ? std::to_string(*gpu.numa_node) : "-", or_dash(join(gpu.nics, ","))});
    }
  }
  return section("GPUs", rows);
}

std::string state_text(const JobRecord& record) {
  if (record.phase.empty()) return "unknown";
  return fmt::format("{} {}", record.phase == "end" ? "ended" : "running since", format_utc(record.time_unix_s));
}

std::string nodes_section(const JobRecords& records) {
  const int latest = latest_attempt(records);
  std::vector<Strings> rows{{"NODE", "STATE", "SWITCHES", "CPUS", "MEMORY", "DRIVER", "KERNEL"}};
  for (const JobRecord& record : records) {
    rows.push_back({node_label(record, latest), state_text(record), or_dash(text_field(record.topology, "switch_path")),
                    or_dash(text_field(record.topology, "cpus")),
                    bytes_text(number_field(record.topology, "memory_bytes")),
                    or_dash(text_field(record.versions, "driver")), or_dash(text_field(record.versions, "kernel"))});
  }
  return section("Nodes", rows);
}

// One line for all the nodes that share a reason.
std::string unknowns_section(const JobRecords& records) {
  std::map<std::pair<std::string, std::string>, NodeSet> nodes_by_gap;
  for (const JobRecord& record : records) {
    const auto note = [&](const char* part, const std::string& reason) {
      if (!reason.empty()) nodes_by_gap[{part, reason}].insert(record.node);
    };
    note("GPUs", record.gpus_unknown);
    note("events", record.events_unknown);
    note("topology", text_field(record.topology, "unknown"));
    note("switches", text_field(record.topology, "switch_path_unknown"));
  }
  std::vector<Strings> rows{{"NODES", "PART", "WHY"}};
  for (const auto& [gap, nodes] : nodes_by_gap) rows.push_back({compress_hostlist(nodes), gap.first, gap.second});
  return section("Unknown", rows);
}

Json on_node(Json object, const JobRecord& record) {
  object["node"] = record.node;
  object["attempt"] = record.attempt;
  return object;
}

}  // namespace

std::string job_text(const std::string& job_id, const JobRecords& records) {
  if (records.empty()) return fmt::format("Job {} has no published records.\n", printable(job_id));
  return headline(job_id, records) + events_section(records) + unknowns_section(records) + gpus_section(records) +
         nodes_section(records);
}

std::string job_json(const std::string& job_id, const JobRecords& records) {
  const int latest = latest_attempt(records);
  Json gpus = Json::array();
  Json events = Json::array();
  Json nodes = Json::array();
  for (const JobRecord& record : records) {
    for (const GpuInfo& gpu : record.gpus) {
      if (record.attempt == latest) gpus.push_back(on_node(gpu, record));
    }
    for (const KernelEvent& event : record.events) events.push_back(on_node(event, record));
    Json node = record;
    for (const char* key : {"type", "schema", "job_id", "gpus", "events"}) node.erase(key);
    nodes.push_back(std::move(node));
  }
  return dump_json(tagged("job_report", {{"job_id", job_id},
                                         {"gpus", std::move(gpus)},
                                         {"events", std::move(events)},
                                         {"nodes", std::move(nodes)},
                                         {"simulated", is_simulated(records)}}));
}

}  // namespace shakedown::report
