#include "health/checks/pass.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/time.hpp"
#include "health/checks/background.hpp"
#include "health/checks/catalogue.hpp"
#include "health/checks/encoding.hpp"
#include "health/checks/gather.hpp"
#include "health/checks/probe.hpp"
#include "node/sysfs.hpp"

namespace shakedown::health {
namespace {

constexpr const char* kConfiguration = "checks-configuration";

// Starting NVML on real GPUs can cost more than all else together.
double gpu_interval_s(const CheckSettings& settings, const Memory& memory) {
  constexpr double kShareOfCore = 0.0005;
  return settings.gpu_interval_s.value_or(std::max(settings.interval_s, memory.gpu_cpu_s / kShareOfCore));
}

std::optional<Depth> depth_due(const CheckSettings& settings, const Memory& memory, double now_unix_s) {
  if (is_due(memory.all_unix_s, settings.slow_interval_s, now_unix_s)) return Depth::kAll;
  const bool gpus_due = is_due(memory.gpus_unix_s, gpu_interval_s(settings, memory), now_unix_s);
  if (!gpus_due && !is_due(memory.routine_unix_s, settings.interval_s, now_unix_s)) return std::nullopt;
  return std::max(gpus_due ? Depth::kGpus : Depth::kRoutine, memory.trouble);
}

double next_due_unix_s(const CheckSettings& settings, const Memory& memory) {
  // Unless the site has set their interval, the GPUs wait for a routine pass.
  return std::min({memory.routine_unix_s + settings.interval_s, memory.all_unix_s + settings.slow_interval_s,
                   memory.gpus_unix_s + settings.gpu_interval_s.value_or(settings.slow_interval_s)});
}

// A soft failure must repeat before it drains, and pass again and again before it clears, so it is looked at often.
Depth depth_of_trouble(const Facts& facts, const CheckResults& results, History& history) {
  constexpr double kKeepLookingS = 300;
  const bool rdma_hung = std::ranges::any_of(facts.rdma, [](const auto& entry) { return entry.second.hung; });
  Depth failing = rdma_hung ? Depth::kAll : Depth::kRoutine;
  for (const CheckResult& result : results) {
    const auto check = std::ranges::find(catalogue(), result.check, &Check::id);
    if (result.status == Status::kFail && check != catalogue().end()) failing = std::max(failing, check->depth);
  }
  if (history.total("trouble in depth", failing == Depth::kAll ? 1 : 0, kKeepLookingS) > 0) return Depth::kAll;
  return history.total("trouble with GPUs", failing == Depth::kGpus ? 1 : 0, kKeepLookingS) > 0 ? Depth::kGpus
                                                                                                : Depth::kRoutine;
}

void remember_pass(const Facts& facts, const CheckResults& results, Memory& memory) {
  memory.routine_unix_s = facts.now_unix_s;
  if (facts.depth >= Depth::kGpus) memory.gpus_unix_s = facts.now_unix_s;
  if (facts.depth == Depth::kAll) memory.all_unix_s = facts.now_unix_s;
  if (facts.gpus) memory.gpu_cpu_s = facts.gpus->cpu_s;
  memory.trouble = depth_of_trouble(facts, results, memory.history);
}

// A fault ends only when its check speaks of its part again, and a soft one only when that repeats. So a part that has
// failed and is then left out, such as a mount that the site has given up, gets a skip in the next passes.
void follow_failed_parts(const CheckSettings& settings, double now_unix_s, CheckResults& results, Memory& memory) {
  constexpr int kResultsToFollow = 10;
  for (const CheckResult& result : results) {
    if (result.status == Status::kFail) memory.failed_parts[result.check][result.part] = kResultsToFollow;
  }
  for (auto& entry : memory.failed_parts) {
    const std::string& check = entry.first;
    std::map<std::string, Status> said;
    for (const CheckResult& result : results) {
      if (result.check == check) said[result.part] = result.status;
    }
    const bool is_removed =
        check.starts_with("site-") && std::ranges::count(settings.commands, check, &SiteCommand::check) == 0;
    const bool is_blind = said.contains("") && said.at("") == Status::kError;
    if ((said.empty() && !is_removed) || is_blind) continue;
    for (auto& [part, results_left] : entry.second) {
      if (!said.contains(part)) {
        results.push_back({.check = check,
                           .part = part,
                           .status = Status::kSkip,
                           .reason = "it is no longer among the check's parts",
                           .time_unix_s = now_unix_s});
      }
      if (!said.contains(part) || said.at(part) < Status::kError) --results_left;
    }
    std::erase_if(entry.second, [](const auto& part) { return part.second <= 0; });
  }
  std::erase_if(memory.failed_parts, [](const auto& entry) { return entry.second.empty(); });
}

InventoryRecord record_of(const CheckRequest& request, const Facts& facts, bool has_baseline) {
  InventoryRecord record{.node = request.node, .inventory = inventory_of(facts)};
  if (has_baseline) {
    record.baseline = facts.baseline;
    record.drift = drift_from(facts.baseline, record.inventory, facts.settings.drift_ignore);
  }
  if (facts.bmc) record.sensors = facts.bmc->reading.sensors;
  return record;
}

void keep_and_publish(const CheckRequest& request, const hook::TrustedFolder* folder, Gathered& gathered) {
  Facts& facts = gathered.facts;
  try {
    if (gathered.baseline_changed && folder != nullptr) write_local_baseline(*folder, facts.baseline);
  } catch (const RunError& error) {
    facts.store_error = std::string("the baseline cannot be kept: ") + error.what();
  }
  if (!gathered.may_publish) return;
  const Reading<std::string> reply = Probe(folder, "records", {facts.settings.deadline_s}, [&] {
                                       publish_inventory(*request.site.records_dir, record_of(request, facts, true));
                                       return Probe::Reply();
                                     }).wait();
  if (!reply) facts.store_error = "the inventory cannot be published: " + reply.why;
}

// A full or broken spool is among the things to report, so the checks go on without their folder.
std::optional<hook::TrustedFolder> try_open_folder(const Path& spool_dir, std::string& why_not) {
  try {
    return open_checks_folder(spool_dir);
  } catch (const RunError& error) {
    why_not = error.what();
    return std::nullopt;
  }
}

CheckRun run_pass(const CheckRequest& request, const CheckSettings& settings, double now_unix_s) {
  Memory memory = decode<Memory>(request.memory).value_or(Memory());
  const auto depth = request.occasion == Occasion::kRoutine ? depth_due(settings, memory, now_unix_s) : Depth::kAll;
  if (!depth) return {.memory = request.memory, .next_due_unix_s = next_due_unix_s(settings, memory)};
  std::string folder_error;
  const std::optional<hook::TrustedFolder> folder = try_open_folder(request.site.spool_dir, folder_error);
  const hook::TrustedFolder* locks = folder ? &*folder : nullptr;
  Gathered gathered = gather(request, settings, *depth, now_unix_s, locks, memory);
  Facts& facts = gathered.facts;
  keep_and_publish(request, locks, gathered);

  CheckResults commands;
  if (folder) {
    commands = tend_commands(request, settings, now_unix_s, *folder, memory);
    start_poll_if_due(request, settings.redfish, now_unix_s, *folder, memory);
  }
  for (const auto& [name, command] : memory.commands) facts.command_verdicts_unix_s[name] = command.verdict_unix_s;

  CheckRun run{.results = apply_checks(facts, memory.history)};
  run.results.insert(run.results.end(), commands.begin(), commands.end());
  run.results.push_back({.check = kConfiguration,
                         .status = folder ? Status::kPass : Status::kError,
                         .reason = folder_error,
                         .time_unix_s = now_unix_s});
  remember_pass(facts, run.results, memory);
  follow_failed_parts(settings, now_unix_s, run.results, memory);
  if (facts.gpus && facts.gpus->nvml.nvml == node::NvmlStatus::kAnswered) run.gpus = facts.gpus->nvml.devices;
  run.memory = encode(memory);
  run.next_due_unix_s = next_due_unix_s(settings, memory);
  return run;
}

}  // namespace

CheckRun run_checks_at(const CheckRequest& request, double now_unix_s) {
  try {
    return run_pass(request, load_check_settings(request.config_file, request.node), now_unix_s);
  } catch (const std::exception& error) {
    return {.results = {{.check = kConfiguration, .reason = error.what(), .time_unix_s = now_unix_s}},
            .memory = request.memory,
            .next_due_unix_s = now_unix_s + CheckSettings().interval_s};
  }
}

CheckRun run_checks(const CheckRequest& request) { return run_checks_at(request, unix_time_s()); }

bool bars_service(const CheckResult& result) {
  constexpr std::array kEssential{kConfiguration,       "gpu-driver-unresponsive", "gpu-off-bus",   "gpu-count-short",
                                  "fatal-memory-error", "gpu-recovery-action",     "rail-link-down"};
  return result.status == Status::kFail ||
         (result.status == Status::kError && std::ranges::count(kEssential, result.check) > 0);
}

double checks_deadline_s(const CheckRequest& request) {
  CheckSettings settings;
  try {
    settings = load_check_settings(request.config_file, request.node);
  } catch (const InputError&) {
    // The pass will say so, at once.
  }
  const double publishing_s = 2 * settings.deadline_s;
  return gather_deadline_s(settings) + publishing_s +
         (request.occasion == Occasion::kVerification ? commands_deadline_s(settings) : 0);
}

Look look_at_node(const CheckRequest& request) {
  const CheckSettings settings = load_check_settings(request.config_file, request.node);
  std::string ignored;
  const auto folder =
      node::is_present(request.site.spool_dir) ? try_open_folder(request.site.spool_dir, ignored) : std::nullopt;
  Memory memory;
  Gathered gathered = gather(request, settings, Depth::kAll, unix_time_s(), folder ? &*folder : nullptr, memory);
  Facts& facts = gathered.facts;
  if (!facts.host) throw RunError("/sys and /proc could not be read: " + facts.host.why);
  if (!settings.redfish.url.empty()) {
    facts.bmc = add_poll(facts.bmc.value_or(BmcFacts()), poll_bmc(request, settings.redfish), facts.now_unix_s);
  }
  Look look{apply_checks(facts, memory.history), record_of(request, facts, gathered.had_baseline)};
  for (CheckResult& result : look.results) {
    if (gathered.had_baseline || result.check != "unannounced-change") continue;
    result.status = Status::kSkip;
    result.reason = "there is no baseline yet, or only root can read it";
  }
  return look;
}

}  // namespace shakedown::health
