#include "hook/describe.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/process.hpp"
#include "core/records.hpp"
#include "hook/gres_order.hpp"
#include "node/survey.hpp"

namespace shakedown::hook {
namespace {

// Longer than the child's own deadlines, which give better reasons.
constexpr double kChildDeadlineS = 60;

// No lines when the site does not have the file.
std::vector<ConfLine> read_beside_slurm_conf(const char* name) {
  const Path slurm_conf = environment_value("SLURM_CONF");
  const Path file = slurm_conf.parent_path() / name;
  return slurm_conf.empty() || !exists(file) ? std::vector<ConfLine>() : read_conf_lines(file);
}

void add_switch_path(Fields& topology) {
  try {
    if (auto path = switch_path(read_beside_slurm_conf("topology.conf"), this_node_name())) {
      topology["switch_path"] = std::move(*path);
    }
  } catch (const std::exception& error) {
    topology["switch_path_unknown"] = std::string(error.what());
  }
}

JobRecord describe_gpu_list(const node::Survey& survey, const std::string& gpu_list) {
  JobRecord record{.node = this_node_name()};
  node::describe_hardware(record, survey, {});
  if (gpu_list == kNoGpus) {
    record.gpus_unknown.clear();
    return record;
  }
  try {
    // A list that NVML did not finish cannot be numbered.
    if (!survey.gpus.unknown.empty()) throw RunError(survey.gpus.unknown);
    node::describe_hardware(record, survey,
                            gpus_of_job(gpu_list, survey.gpus, read_beside_slurm_conf("gres.conf"), record.node));
  } catch (const std::exception& error) {
    record.gpus_unknown = error.what();
  }
  if (!record.gpus_unknown.empty()) {
    record.gpus_unknown = fmt::format("Slurm gave the job GPU {}, but {}", gpu_list, record.gpus_unknown);
  }
  return record;
}

JobRecord undescribed(const SpooledJob& job, const std::string& failure) {
  const std::string reason = "reading the hardware failed: " + failure;
  return {.gpus_unknown = job.slurm_gpus.empty() ? "" : reason, .topology = {{"unknown", reason}}};
}

}  // namespace

std::vector<JobRecord> describe_gpu_lists(const SiteConfig& config, const Strings& gpu_lists) {
  // Starting NVML wakes every GPU, which jobs without any should not cause.
  const bool needs_nvml = std::ranges::any_of(gpu_lists, [](const std::string& list) { return list != kNoGpus; });
  node::Survey survey =
      node::survey_node(needs_nvml ? node::read_gpu_inventory(config.nvml_library) : node::GpuInventory());
  add_switch_path(survey.topology);
  std::vector<JobRecord> records;
  records.reserve(gpu_lists.size());
  for (const std::string& list : gpu_lists) records.push_back(describe_gpu_list(survey, list));
  return records;
}

void describe_jobs(const Context& context, const std::vector<SpooledJob*>& jobs) {
  Command command{.argv = {hook_program(), "describe", "--config", context.config_file}, .deadline_s = kChildDeadlineS};
  for (const SpooledJob* job : jobs) {
    command.argv.insert(command.argv.end(), {"--gpus", job->slurm_gpus.empty() ? kNoGpus : job->slurm_gpus});
  }
  // A child with a thread stuck in the driver may answer in full and then fail to exit.
  const Outcome outcome = run_command(command);
  Records answers;
  parse_records(outcome.out, "shakedown-hook describe", answers);
  for (std::size_t index = 0; index < jobs.size(); ++index) {
    SpooledJob& job = *jobs[index];
    const JobRecord hardware =
        answers.jobs.size() == jobs.size() ? answers.jobs[index] : undescribed(job, outcome.failure());
    job.record.gpus = hardware.gpus;
    job.record.gpus_unknown = hardware.gpus_unknown;
    job.record.topology = hardware.topology;
    job.record.versions = hardware.versions;
    job.record.simulated = hardware.simulated;
    job.described = true;
  }
}

}  // namespace shakedown::hook
