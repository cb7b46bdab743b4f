#include "health/guard/ladder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/units.hpp"

namespace shakedown::health {
namespace {

struct Rung {
  Remedy step;
  const char* noun;
  int Settings::*budget;
  Strings Settings::*command;
};

constexpr std::array kLadder{
    Rung{Remedy::kResetGpu, "reset", &Settings::max_resets, &Settings::reset_command},
    Rung{Remedy::kReboot, "reboot", &Settings::max_reboots, &Settings::reboot_command},
    Rung{Remedy::kReplace, "replacement", &Settings::max_replacements, &Settings::replace_command}};

bool is_in_outage(const HealthState& state, const Repair& repair) {
  return state.outage && repair.began_unix_s >= state.outage->began_unix_s;
}

bool was_in_outage(const HealthState& state, Remedy step, std::optional<Progress> progress = std::nullopt) {
  return std::ranges::any_of(state.repairs, [&](const Repair& repair) {
    return is_in_outage(state, repair) && repair.step >= step && repair.progress == progress.value_or(repair.progress);
  });
}

std::ptrdiff_t spent(const HealthState& state, Remedy step, const Settings& settings, double now_unix_s) {
  return std::ranges::count_if(state.repairs, [&](const Repair& repair) {
    return repair.step == step && repair.began_unix_s > now_unix_s - settings.repair_window_s;
  });
}

bool resets_all_of(const Repair& reset, const Strings& gpus) {
  const auto was_reset = [&](const std::string& gpu) { return std::ranges::count(reset.gpus, gpu) > 0; };
  return reset.gpus.empty() || (!gpus.empty() && std::ranges::all_of(gpus, was_reset));
}

}  // namespace

const Repair* latest_repair(const HealthState& state) {
  return !state.repairs.empty() && is_in_outage(state, state.repairs.back()) ? &state.repairs.back() : nullptr;
}

Repair* latest_repair(HealthState& state) {
  return latest_repair(std::as_const(state)) == nullptr ? nullptr : &state.repairs.back();
}

std::optional<double> repaired_unix_s(const HealthState& state, const Settings& settings) {
  const Repair* const last = latest_repair(state);
  // A replacement has happened only when the node has booted after it.
  if (last == nullptr || last->progress != Progress::kDone || last->step == Remedy::kReplace) return std::nullopt;
  const Needs needs = needs_of(state.incidents);
  const bool replaced = was_in_outage(state, Remedy::kReplace, Progress::kDone);
  if (needs.remedy > (replaced ? Remedy::kReplace : last->step)) return std::nullopt;
  if (last->step == Remedy::kResetGpu && needs.remedy == Remedy::kResetGpu &&
      !resets_all_of(*last, needs.gpus_to_reset)) {
    return std::nullopt;
  }
  // Otherwise a node that crashes at each fault would return for ever.
  const bool too_often =
      spent(state, Remedy::kReboot, settings, last->ended_unix_s) > std::max(settings.max_reboots, 1);
  if (!last->by_guard && !replaced && too_often) return std::nullopt;
  return last->ended_unix_s;
}

Needs unsettled_needs(const HealthState& state, const Settings& settings) {
  const std::optional<double> repaired = repaired_unix_s(state, settings);
  if (!repaired) return needs_of(state.incidents);
  Incidents incidents = state.incidents;
  close_repaired(incidents, *repaired, *repaired, "");
  return needs_of(incidents);
}

NextRepair next_repair(const HealthState& state, const Needs& needs, const Settings& settings, double now_unix_s) {
  if (needs.remedy == Remedy::kQuarantine) return {.obstacle = "it is quarantined"};
  if (const Repair* const last = latest_repair(state); last != nullptr && last->step > Remedy::kResetGpu) {
    // That says nothing about the hardware, so it is no ground for a replacement.
    if (last->progress == Progress::kFailed) {
      return {.obstacle = fmt::format("could not {}: {}", describe_step(last->step, {}), last->note)};
    }
    if (last->step == Remedy::kReplace) return {.obstacle = "its replacement has been asked for"};
  }
  Strings obstacles;
  for (const Rung& rung : kLadder) {
    if (rung.step < needs.remedy) continue;
    if (was_in_outage(state, rung.step)) {
      obstacles = {fmt::format("a {} did not clear it", rung.noun)};
    } else if (rung.step == Remedy::kReplace && !needs.may_replace) {
      obstacles.emplace_back(needs.injected ? "a drill never leads to a replacement"
                                            : "no fault of the hardware calls for a replacement");
    } else if ((settings.*rung.command).empty()) {
      obstacles.push_back(fmt::format("no command is set for a {}", rung.noun));
    } else if (spent(state, rung.step, settings, now_unix_s) >= settings.*rung.budget) {
      obstacles.push_back(fmt::format("the budget of {} in {} is spent",
                                      count_of(static_cast<std::size_t>(settings.*rung.budget), rung.noun),
                                      format_duration(settings.repair_window_s)));
    } else {
      return {.step = rung.step};
    }
  }
  return {.obstacle = join(obstacles, ", and ")};
}

std::string describe_step(Remedy step, const Strings& gpus) {
  if (step == Remedy::kResetGpu) return gpus.empty() ? "reset all GPUs" : "reset GPU " + join(gpus, ", ");
  return step == Remedy::kReboot ? "reboot" : "replace the node";
}

std::string shared_nvlink_domain(const std::vector<GpuState>& gpus) {
  for (const GpuState& gpu : gpus) {
    if (gpu.fabric_cluster.find_first_not_of("0-") == std::string::npos) continue;
    return fmt::format("{}/{}", gpu.fabric_cluster, gpu.fabric_clique.value_or(0));
  }
  return "";
}

NodeSet fitting_spares(const HealthState& state, const std::vector<HealthState>& spares, double now_unix_s) {
  NodeSet fitting;
  for (const HealthState& spare : spares) {
    const bool sound =
        !needs_of(spare.incidents).drain() && !spare.outage && now_unix_s - spare.checked_unix_s <= spare.stale_after_s;
    if (sound && spare.node != state.node && spare.nvlink_domain == state.nvlink_domain) fitting.insert(spare.node);
  }
  return fitting;
}

}  // namespace shakedown::health
