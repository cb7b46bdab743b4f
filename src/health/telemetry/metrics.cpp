#include "health/telemetry/metrics.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

namespace shakedown::health {
namespace {

using Labels = std::vector<std::pair<std::string_view, std::string>>;

class Page {
 public:
  explicit Page(std::string node) : node_(std::move(node)) {}

  /// A name that ends in _total is a counter's. Prometheus refuses a series that comes twice, so the first stands.
  void add(std::string_view name, std::string_view help, double value, const Labels& labels = {}) {
    std::string series = fmt::format("node=\"{}\"", escaped(node_));
    for (const auto& [label, text] : labels) series += fmt::format(",{}=\"{}\"", label, escaped(text));
    Family& family = families_[std::string(name)];
    family.help = help;
    family.values.emplace(series, value);
  }

  void flag(std::string_view name, std::string_view help, bool value, const Labels& labels = {}) {
    add(name, help, value ? 1 : 0, labels);
  }

  /// 0 stands for never.
  void timestamp(std::string_view name, std::string_view help, double unix_s) {
    if (unix_s > 0) add(name, help, unix_s);
  }

  [[nodiscard]] std::string text() const {
    std::string text;
    for (const auto& [name, family] : families_) {
      text += fmt::format("# HELP shakedown_{0} {1}\n# TYPE shakedown_{0} {2}\n", name, family.help,
                          name.ends_with("_total") ? "counter" : "gauge");
      for (const auto& [series, value] : family.values)
        text += fmt::format("shakedown_{}{{{}}} {}\n", name, series, value);
    }
    return text;
  }

 private:
  struct Family {
    std::string help;
    std::map<std::string, double> values;
  };

  static std::string escaped(std::string_view text) {
    return replace_all(replace_all(printable(text), "\\", "\\\\"), "\"", "\\\"");
  }

  std::string node_;
  std::map<std::string, Family> families_;
};

struct GpuMetric {
  /// In gpu_readings().
  const char* reading;
  std::string_view name;
  std::string_view help;
  double scale = 1;
};

constexpr double kMega = 1e6;
constexpr auto kGpuMetrics = std::to_array<GpuMetric>({
    {"lost", "gpu_lost", "The driver says that the GPU is lost."},
    {"recovery_action", "gpu_recovery_action", "What the driver asks for: 0 nothing, 1 a reset, 2 a reboot."},
    {"temperature_c", "gpu_temperature_celsius", "Temperature of the die."},
    {"memory_temperature_c", "gpu_memory_temperature_celsius", "Temperature of the memory."},
    {"temperature_margin_c", "gpu_temperature_margin_celsius", "Degrees left before the GPU slows down."},
    {"power_w", "gpu_power_watts", "Power draw."},
    {"power_limit_w", "gpu_power_limit_watts", "The power limit in force."},
    {"energy_j", "gpu_energy_joules_total", "Energy used since the driver was loaded."},
    {"sm_clock_mhz", "gpu_sm_clock_hertz", "The SM clock.", kMega},
    {"memory_clock_mhz", "gpu_memory_clock_hertz", "The memory clock.", kMega},
    {"power_throttled_s", "gpu_power_throttled_seconds_total", "Time slowed for power."},
    {"thermal_throttled_s", "gpu_thermal_throttled_seconds_total", "Time slowed for heat."},
    {"ecc_corrected", "gpu_ecc_corrected_total", "Corrected memory errors since the last reset."},
    {"ecc_uncorrected", "gpu_ecc_uncorrected_total", "Uncorrected memory errors since the last reset."},
    {"sram_uncorrected", "gpu_sram_uncorrected_total", "Uncorrected SRAM errors since the last reset."},
    {"rows_remapped_corrected", "gpu_rows_remapped_corrected_total", "Rows remapped for corrected errors."},
    {"rows_remapped_uncorrected", "gpu_rows_remapped_uncorrected_total", "Rows remapped for uncorrected errors."},
    {"row_remap_pending", "gpu_row_remap_pending", "A row waits for a reset to be remapped."},
    {"row_remap_failed", "gpu_row_remap_failed", "A row could not be remapped."},
    {"pcie_generation", "gpu_pcie_generation", "The PCIe generation now."},
    {"pcie_width", "gpu_pcie_lanes", "PCIe lanes in use."},
    {"pcie_width_max", "gpu_pcie_lanes_max", "PCIe lanes that the GPU and its slot allow."},
    {"pcie_replays", "gpu_pcie_replays_total", "PCIe packets sent again."},
    {"nvlinks", "gpu_nvlinks", "NVLinks that the GPU has."},
    {"nvlinks_active", "gpu_nvlinks_active", "NVLinks that are up."},
    {"nvlink_errors", "gpu_nvlink_errors_total", "Errors that the NVLinks corrected."},
    {"nvlink_recoveries", "gpu_nvlink_recoveries_total", "Times that an NVLink was trained again."},
    {"fabric_state", "gpu_fabric_state", "How far the GPU has joined its NVSwitch fabric: 3 is complete."},
});

std::string word(bool value) { return value ? "true" : "false"; }

bool is_stale(const HealthState& state, double unix_s, double now_unix_s) {
  return unix_s <= 0 || (state.stale_after_s > 0 && now_unix_s - unix_s > state.stale_after_s);
}

void add_node(Page& page, const HealthState& state, double now_unix_s) {
  page.timestamp("metrics_timestamp_seconds", "When these metrics were written.", now_unix_s);
  page.timestamp("watcher_timestamp_seconds", "When the watcher last showed life.", state.watcher_unix_s);
  page.flag("mode", "What the guard may do.", true, {{"mode", std::string(mode_name(state.mode))}});
  for (auto index = std::uint8_t{0}; index <= static_cast<std::uint8_t>(Phase::kNeedsPerson); ++index) {
    const auto phase = static_cast<Phase>(index);
    page.flag("node_phase", "Where the node stands with the scheduler.", phase == state.phase,
              {{"phase", std::string(phase_name(phase))}});
  }
  if (state.outage) {
    page.timestamp("outage_start_timestamp_seconds", "Since when the node should be out of service.",
                   state.outage->began_unix_s);
  }
  if (state.scheduler_consulted || !state.scheduler_error.empty()) {
    page.flag("scheduler_error", "The last call to Slurm failed.", !state.scheduler_error.empty());
  }
  page.flag("configuration_error", "A mistake in the site's files has stopped the guard.",
            !state.configuration_error.empty());
  if (state.log_position || !state.log_error.empty()) {
    page.flag("kernel_log_readable", "The kernel log can be read.", state.log_error.empty());
  }
  page.timestamp("kernel_log_gap_timestamp_seconds", "When kernel messages were last lost.", state.log_gap_unix_s);
  page.flag("simulated", "The readings come from stand-ins.",
            std::ranges::any_of(state.checks, &CheckResult::simulated));
}

void add_incidents(Page& page, const HealthState& state) {
  page.flag("drain_needed", "An open incident should keep the node out of service.", needs_of(state.incidents).drain());
  for (const Incident& incident : state.incidents.list) {
    if (incident.state != IncidentState::kOpen && incident.state != IncidentState::kSuspected) continue;
    const std::string id = std::to_string(incident.id);
    page.flag("incident", "An open or suspected incident, and its part.", true,
              {{"id", id},
               {"state", std::string(state_name(incident.state))},
               {"fault", incident.fault},
               {"part", incident.part},
               {"remedy", std::string(remedy_name(incident.remedy))},
               {"fatal", word(incident.fatal)},
               {"injected", word(incident.injected)}});
    page.add("incident_start_timestamp_seconds", "When it first showed.", incident.first_unix_s, {{"id", id}});
    page.add("incident_jobs", "How many jobs it hit.", static_cast<double>(incident.jobs.size()), {{"id", id}});
    for (const std::string& job : incident.jobs) {
      page.flag("incident_job", "A job that it hit.", true, {{"id", id}, {"job_id", job}});
    }
  }
}

void add_checks(Page& page, const HealthState& state, double now_unix_s) {
  page.flag("checks_stale", "No round of checks is recent enough to prove anything.",
            is_stale(state, state.checked_unix_s, now_unix_s));
  for (const CheckResult& result : state.checks) {
    if (result.status == Status::kSkip) continue;
    Labels labels = {{"check", result.check}, {"part", result.part}};
    page.add("check_age_seconds", "The age of the check's last result, when these metrics were written.",
             std::max(now_unix_s - result.time_unix_s, 0.0), labels);
    labels.emplace_back("status", to_text(result.status));
    page.flag("check_status", "The check's last result.", true, labels);
  }
}

void add_gpu(Page& page, const GpuState& gpu) {
  const Labels labels = {{"pci", gpu.info.pci}, {"uuid", gpu.info.uuid}};
  const auto with = [&](std::string_view label, std::string text) {
    Labels more = labels;
    more.emplace_back(label, std::move(text));
    return more;
  };
  page.flag("gpu_info", "A GPU that answered.", true, with("model", gpu.info.name));
  const Fields readings = gpu_readings(gpu);
  for (const GpuMetric& metric : kGpuMetrics) {
    const auto found = readings.find(metric.reading);
    if (found == readings.end()) continue;
    if (const bool* flag = std::get_if<bool>(&found->second)) {
      page.flag(metric.name, metric.help, *flag, labels);
    } else if (const auto number = number_field(readings, metric.reading)) {
      page.add(metric.name, metric.help, *number * metric.scale, labels);
    }
  }
  if (!gpu.clock_reasons) return;
  for (const ClockReason reason :
       {kClocksPowerCap, kClocksHardwareSlowdown, kClocksSoftwareThermal, kClocksHardwareThermal, kClocksPowerBrake}) {
    page.flag("gpu_throttled", "The clocks are held down for this reason.", (*gpu.clock_reasons & reason) != 0,
              with("reason", clock_reason_names(reason)));
  }
}

void add_totals(Page& page, const TelemetryMemory& memory) {
  for (const auto& [series, count] : memory.event_totals) {
    page.add("events_total", "Kernel events.", static_cast<double>(count),
             {{"event", std::get<0>(series)}, {"part", std::get<1>(series)}, {"injected", word(std::get<2>(series))}});
  }
  for (const auto& [action, count] : memory.action_totals) {
    page.add("actions_total", "Drains, repairs and the like that the guard set out to do.", static_cast<double>(count),
             {{"action", action}});
  }
  for (const auto& [receiver, outbox] : memory.outboxes) {
    page.add("notifications_pending", "Notifications not yet delivered.", static_cast<double>(outbox.notices.size()),
             {{"receiver", receiver}});
    page.add("notifications_dropped_total", "Notifications given up on.", static_cast<double>(outbox.dropped),
             {{"receiver", receiver}});
  }
}

}  // namespace

std::string render_metrics(const HealthState& state, const TelemetryMemory& memory, double now_unix_s) {
  Page page(state.node);
  add_node(page, state, now_unix_s);
  add_incidents(page, state);
  add_checks(page, state, now_unix_s);
  page.timestamp("gpu_readings_timestamp_seconds", "When the GPUs were last read.", state.gpus_unix_s);
  for (const GpuState& gpu : state.gpus) {
    if (gpu.unknown.empty() && !is_stale(state, state.gpus_unix_s, now_unix_s)) add_gpu(page, gpu);
  }
  add_totals(page, memory);
  return page.text();
}

}  // namespace shakedown::health
