#include "hook/describe.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/process.hpp"
#include "core/records.hpp"
#include "core/time.hpp"
#include "hook/gpu_users.hpp"
#include "hook/hardware.hpp"
#include "node/identity.hpp"

namespace shakedown::hook {
namespace {

// Longer than the child's own deadlines, which give better reasons.
constexpr double kChildDeadlineS = 60;

constexpr std::array kPartLists{&JobRecord::gpu_states, &JobRecord::port_states};

Fields unknown_because(const std::string& reason) { return {{"unknown", reason}}; }

const PartStates* find_part(const std::vector<PartStates>& parts, const std::string& name) {
  const auto found = std::ranges::find(parts, name, &PartStates::name);
  return found == parts.end() ? nullptr : &*found;
}

std::string address_list(const JobRecord& record) {
  Strings addresses;
  for (const PartStates& gpu : record.gpu_states) addresses.push_back(gpu.name);
  return addresses.empty() ? kNoGpus : join(addresses, ",");
}

// Slurm numbered the GPUs when slurmd started, and goes on doing so after NVML has lost one. Returns that older
// numbering when what NVML shows now cannot be trusted.
std::optional<GpuNumbering> update_numbering(const Spool& spool, const JobRecord& all) {
  const GpuNumbering now{.boot_id = node::boot_id(), .setup_stamp = gres_setup_stamp(), .gpus = all.gpus};
  std::optional<GpuNumbering> known = spool.numbering();
  const bool known_holds = known && known->setup_stamp == now.setup_stamp;
  if (known_holds && (!all.gpus_unknown.empty() || now.gpus.size() < known->gpus.size())) return known;
  if (!all.gpus_unknown.empty() && known) spool.save_numbering({});
  if (all.gpus_unknown.empty() && known != now) spool.save_numbering(now);
  return std::nullopt;
}

void use_numbering(JobRecord& hardware, const GpuNumbering& numbering, const std::string& list) {
  const auto gpus = numbered_gpus(numbering, list);
  if (!gpus) return;
  const std::string reason = std::exchange(hardware.gpus_unknown, "");
  const std::vector<PartStates> read = std::exchange(hardware.gpu_states, {});
  hardware.gpus = *gpus;
  for (const GpuInfo& gpu : *gpus) {
    const PartStates* const state = find_part(read, gpu.pci);
    const Fields unread = unknown_because(reason.empty() ? "NVML shows fewer GPUs than it did" : reason);
    hardware.gpu_states.push_back({.name = gpu.pci, .start = state != nullptr ? state->start : unread});
  }
}

void take_start(SpooledJob& job, JobRecord hardware, const std::optional<GpuNumbering>& older_numbering) {
  if (job.slurm_gpus.empty()) {
    hardware.gpus_unknown.clear();
  } else if (older_numbering) {
    use_numbering(hardware, *older_numbering, job.slurm_gpus);
  }
  job.record.gpus = std::move(hardware.gpus);
  job.record.gpus_unknown = std::move(hardware.gpus_unknown);
  job.record.gpus_unmanaged = hardware.gpus_unmanaged;
  job.record.gpu_states = std::move(hardware.gpu_states);
  job.record.port_states = std::move(hardware.port_states);
  job.record.topology = std::move(hardware.topology);
  job.record.versions = std::move(hardware.versions);
  job.record.simulated = hardware.simulated;
  job.described = true;
}

void take_end(JobRecord& record, const JobRecord& hardware) {
  for (const auto list : kPartLists) {
    for (PartStates& part : record.*list) {
      const PartStates* const now = find_part(hardware.*list, part.name);
      if (part.end.empty() && now != nullptr) part.end = now->start;
    }
  }
  const std::string failure = hardware.gpus_unknown + text_field(hardware.topology, "ports_unknown");
  give_up_end_readings(record, failure.empty() ? "the node no longer has it" : failure);
}

}  // namespace

void describe_jobs(const Context& context, const std::vector<SpooledJob*>& started,
                   const std::vector<SpooledJob*>& ended, const std::function<void()>& meanwhile) {
  Command command{.argv = {hook_program(), "describe", "--config", context.config_file},
                  .deadline_s = kChildDeadlineS,
                  .should_stop = [&] {
                    meanwhile();
                    return false;
                  }};
  std::size_t questions = 0;
  const auto ask = [&](const char* option, const std::string& list) {
    command.argv.insert(command.argv.end(), {option, list});
    ++questions;
  };
  const bool needs_numbering = std::ranges::any_of(started, [](const auto* job) { return !job->slurm_gpus.empty(); });
  if (needs_numbering) ask("--gpus", kAllGpus);
  for (const SpooledJob* job : started) ask("--gpus", job->slurm_gpus.empty() ? kNoGpus : job->slurm_gpus);
  for (const SpooledJob* job : ended) ask("--pci", address_list(job->record));

  // A child with a thread stuck in the driver may answer in full and then fail to exit.
  const Outcome outcome = run_command(command);
  Records answers;
  parse_records(outcome.out, "shakedown-hook describe", answers);
  if (answers.jobs.size() != questions) {
    const std::string reason = "reading the hardware failed: " + outcome.failure();
    answers.jobs.assign(questions, {.gpus_unknown = reason, .topology = unknown_because(reason)});
  }
  auto answer = answers.jobs.begin();
  std::optional<GpuNumbering> older_numbering;
  if (needs_numbering) {
    const JobRecord& all = *answer++;
    FailureLog(context.spool).attempt([&] { older_numbering = update_numbering(context.spool, all); });
  }
  for (SpooledJob* job : started) take_start(*job, *answer++, older_numbering);
  for (SpooledJob* job : ended) take_end(job->record, *answer++);
}

bool lacks_end_readings(const JobRecord& record) {
  return std::ranges::any_of(kPartLists, [&](const auto list) {
    return std::ranges::any_of(record.*list, [](const PartStates& part) { return part.end.empty(); });
  });
}

void give_up_end_readings(JobRecord& record, const std::string& reason) {
  for (const auto list : kPartLists) {
    for (PartStates& part : record.*list) {
      if (part.end.empty()) part.end = unknown_because(reason);
    }
  }
}

void move_late_readings(JobRecord& record, double ended_unix_s) {
  for (const auto list : kPartLists) {
    for (PartStates& part : record.*list) {
      if (number_field(part.start, "time_unix_s") < ended_unix_s) continue;
      part.end = std::exchange(part.start, unknown_because("the job had ended before the first reading"));
    }
  }
}

void drop_readings_after(JobRecord& record, double latest_unix_s) {
  for (const auto list : kPartLists) {
    for (PartStates& part : record.*list) {
      const auto taken_unix_s = part.end.empty() ? unix_time_s() : number_field(part.end, "time_unix_s");
      if (taken_unix_s > latest_unix_s) part.end = unknown_because("it could not be read soon after the job's end");
    }
  }
}

}  // namespace shakedown::hook
