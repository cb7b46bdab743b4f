#include "core/gpu_state.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/json.hpp"
#include "core/text.hpp"

namespace shakedown {
namespace {

template <typename Type>
struct Reading {
  const char* name;
  std::optional<Type> GpuState::*member;
};

template <typename Type>
Reading(const char*, std::optional<Type> GpuState::*) -> Reading<Type>;

// Gives a reading the name of its member.
#define READING(member) \
  Reading { #member, &GpuState::member }

constexpr std::array kCounts{READING(recovery_action),
                             READING(ecc_corrected),
                             READING(ecc_uncorrected),
                             READING(ecc_corrected_lifetime),
                             READING(ecc_uncorrected_lifetime),
                             READING(sram_corrected),
                             READING(sram_uncorrected),
                             READING(sram_uncorrected_lifetime),
                             READING(rows_remapped_corrected),
                             READING(rows_remapped_uncorrected),
                             READING(banks_without_spare_rows),
                             READING(sm_clock_mhz),
                             READING(sm_clock_max_mhz),
                             READING(memory_clock_mhz),
                             READING(clock_reasons),
                             READING(temperature_c),
                             READING(memory_temperature_c),
                             READING(slowdown_temperature_c),
                             READING(temperature_margin_c),
                             READING(pcie_generation),
                             READING(pcie_generation_max),
                             READING(pcie_generation_gpu_max),
                             READING(pcie_width),
                             READING(pcie_width_max),
                             READING(pcie_replays),
                             READING(pcie_correctable_errors),
                             READING(pcie_nonfatal_errors),
                             READING(pcie_fatal_errors),
                             READING(fabric_state),
                             READING(fabric_status),
                             READING(fabric_clique)};
constexpr std::array kReals{READING(power_throttled_s), READING(thermal_throttled_s),   READING(power_w),
                            READING(power_limit_w),     READING(power_default_limit_w), READING(energy_j)};
constexpr std::array kFlags{
    READING(persistence_mode),      READING(ecc_enabled),      READING(sram_threshold_exceeded),
    READING(row_remap_pending),     READING(row_remap_failed), READING(page_retirement_pending),
    READING(repair_pending),        READING(on_nvswitch),      READING(fabric_bandwidth_degraded),
    READING(fabric_route_unhealthy)};

template <typename Visit>
void for_each_reading(const Visit& visit) {
  for (const auto& reading : kCounts) visit(reading);
  for (const auto& reading : kReals) visit(reading);
  for (const auto& reading : kFlags) visit(reading);
}

// A sum over only some of the active links would look like a fall in a counter.
void add_link_sum(Fields& fields, const char* name, const std::vector<NvLinkState>& links,
                  GpuState::Count NvLinkState::*counter) {
  GpuState::Count sum;
  for (const NvLinkState& link : links) {
    if (link.*counter) sum = sum.value_or(0) + *(link.*counter);
    if (!(link.*counter) && link.active.value_or(true)) return;
  }
  if (sum) fields[name] = *sum;
}

void add_links(Fields& fields, const std::vector<NvLinkState>& links) {
  fields["nvlinks"] = static_cast<std::int64_t>(links.size());
  if (links.empty()) return;
  add_link_sum(fields, "nvlink_errors", links, &NvLinkState::errors);
  add_link_sum(fields, "nvlink_recoveries", links, &NvLinkState::recoveries);
  if (std::ranges::any_of(links, [](const NvLinkState& link) { return !link.active.has_value(); })) return;
  Strings down;
  for (const NvLinkState& link : links) {
    if (link.active == false) down.push_back(std::to_string(link.link));
  }
  fields["nvlinks_active"] = static_cast<std::int64_t>(links.size() - down.size());
  if (!down.empty()) fields["nvlinks_down"] = join(down, ",");
}

}  // namespace

std::string clock_reason_names(std::int64_t reasons) {
  constexpr std::array kNames{"idle",       "application_setting", "power_cap",        "hardware_slowdown",
                              "sync_boost", "software_thermal",    "hardware_thermal", "power_brake"};
  Strings names;
  for (std::size_t bit = 0; bit < kNames.size(); ++bit) {
    if (((reasons >> bit) & 1) != 0) names.emplace_back(kNames.at(bit));
  }
  if (const std::int64_t others = reasons >> kNames.size() << kNames.size(); others != 0) {
    names.push_back(fmt::format("{:#x}", others));
  }
  return names.empty() ? "none" : join(names, ",");
}

std::string recovery_action_name(std::int64_t action) {
  constexpr std::array kNames{"none",
                              "reset the GPU",
                              "reboot the node",
                              "drain peer-to-peer traffic",
                              "drain and reset the GPU",
                              "recover the IMEX domain"};
  const bool is_known = action >= 0 && action < std::ssize(kNames);
  return is_known ? kNames.at(static_cast<std::size_t>(action)) : fmt::format("action {}", action);
}

Fields gpu_readings(const GpuState& state) {
  Fields fields{{"time_unix_s", state.time_unix_s}, {"lost", state.lost}, {"reset_required", state.reset_required}};
  for_each_reading([&](const auto& reading) {
    if (const auto& value = state.*reading.member) fields[reading.name] = *value;
  });
  if (state.nvlinks) add_links(fields, *state.nvlinks);
  if (!state.fabric_cluster.empty()) fields["fabric_cluster"] = state.fabric_cluster;
  if (!state.chassis_serial.empty()) fields["chassis_serial"] = state.chassis_serial;
  if (!state.failed_calls.empty()) fields["failed_calls"] = join(state.failed_calls, "; ");
  return fields;
}

void to_json(Json& out, const NvLinkState& link) {
  out = {{"link", link.link}, {"active", link.active}, {"errors", link.errors}, {"recoveries", link.recoveries}};
}

void from_json(const Json& in, NvLinkState& link) {
  read_key(in, "link", link.link);
  read_key(in, "active", link.active);
  read_key(in, "errors", link.errors);
  read_key(in, "recoveries", link.recoveries);
}

void to_json(Json& out, const GpuProcess& process) {
  out = {{"pid", process.pid}, {"memory_bytes", process.memory_bytes}};
}

void from_json(const Json& in, GpuProcess& process) {
  read_key(in, "pid", process.pid);
  read_key(in, "memory_bytes", process.memory_bytes);
}

void to_json(Json& out, const GpuState& state) {
  out = state.info;
  out["minor_number"] = state.minor_number;
  out["mig_enabled"] = state.mig_enabled;
  out["unknown"] = state.unknown;
  out["time_unix_s"] = state.time_unix_s;
  out["lost"] = state.lost;
  out["reset_required"] = state.reset_required;
  out["failed_calls"] = state.failed_calls;
  out["nvlinks"] = state.nvlinks;
  out["fabric_cluster"] = state.fabric_cluster;
  out["chassis_serial"] = state.chassis_serial;
  out["processes"] = state.processes;
  for_each_reading([&](const auto& reading) {
    if (const auto& value = state.*reading.member) out[reading.name] = *value;
  });
}

void from_json(const Json& in, GpuState& state) {
  in.get_to(state.info);
  read_key(in, "minor_number", state.minor_number);
  read_key(in, "mig_enabled", state.mig_enabled);
  read_key(in, "unknown", state.unknown);
  read_key(in, "time_unix_s", state.time_unix_s);
  read_key(in, "lost", state.lost);
  read_key(in, "reset_required", state.reset_required);
  read_key(in, "failed_calls", state.failed_calls);
  read_key(in, "nvlinks", state.nvlinks);
  read_key(in, "fabric_cluster", state.fabric_cluster);
  read_key(in, "chassis_serial", state.chassis_serial);
  read_key(in, "processes", state.processes);
  for_each_reading([&](const auto& reading) { read_key(in, reading.name, state.*reading.member); });
}

}  // namespace shakedown
