#include "slurm/client.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/time.hpp"

namespace shakedown::slurm {
namespace {

constexpr double kCallDeadlineS = 120;
constexpr int kQueryTries = 3;
constexpr double kRetryPauseS = 5;

bool leaks_from_a_job(const std::string& name) {
  constexpr std::array kKept{"SLURM_CONF",         "SLURM_JWT",        "SLURM_SACK_",
                             "SLURM_PMIX_DIRECT_", "SLURM_PMIX_FENCE", "SLURM_PMIX_TIMEOUT"};
  constexpr std::array kPrefixes{"SLURM_",    "SLURMD_",      "SBATCH_", "SRUN_",    "SALLOC_",
                                 "SQUEUE_",   "SINFO_",       "SACCT_",  "SCANCEL_", "PMIX_NAMESPACE",
                                 "PMIX_RANK", "PMIX_SERVER_", "PMI_"};
  const auto begins_name = [&](const char* prefix) { return name.starts_with(prefix); };
  return std::ranges::none_of(kKept, begins_name) && std::ranges::any_of(kPrefixes, begins_name);
}

}  // namespace

void require_slurm() {
  constexpr std::string_view kAdvice =
      "Run this on a cluster's login node, test this one host with `shakedown run --local`, or start a private cluster "
      "with scripts/quickstart";
  for (const char* command : {"sbatch", "sinfo", "squeue", "scancel"}) {
    if (!find_program(command)) throw RunError(fmt::format("no Slurm here: {} is not on PATH. {}", command, kAdvice));
  }
  const Outcome outcome = run_command({.argv = {"sinfo", "--noheader", "--summarize"},
                                       .deadline_s = 20,
                                       .environment = outside_any_job(current_environment())});
  if (!outcome.ok()) throw RunError(fmt::format("no Slurm answers here (sinfo: {}). {}", outcome.failure(), kAdvice));
}

Environment outside_any_job(Environment environment) {
  if (environment.contains("SLURM_JOB_ID")) {
    for (const char* name : {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"})
      environment.erase(name);
  }
  std::erase_if(environment, [](const auto& variable) { return leaks_from_a_job(variable.first); });
  return environment;
}

Outcome call(const Strings& argv) {
  Environment environment = outside_any_job(current_environment());
  // Otherwise long ranges of array tasks are cut short.
  environment["SLURM_BITSTR_LEN"] = "0";
  return run_command({.argv = argv, .deadline_s = kCallDeadlineS, .environment = environment});
}

bool controller_is_away(const Outcome& outcome) {
  return outcome.timed_out || contains(outcome.err, "Unable to contact") || contains(outcome.err, "timed out") ||
         contains(outcome.err, "Zero Bytes");
}

std::string query(const Strings& argv) {
  for (int tries = 1;; ++tries) {
    const Outcome outcome = call(argv);
    if (outcome.ok()) return outcome.out;
    if (tries == kQueryTries || !controller_is_away(outcome)) {
      throw RunError(fmt::format("{} failed: {}", argv.front(), outcome.failure()));
    }
    sleep_for_s(kRetryPauseS);
  }
}

std::string format_of(const Strings& fields) { return "--format=" + join(fields, {&kSeparator, 1}); }

std::vector<Strings> parse_rows(std::string_view text, std::size_t width) {
  std::vector<Strings> rows;
  for (const std::string& line : split_lines(text)) {
    Strings fields = split(line, kSeparator);
    if (fields.size() >= width) {
      fields.resize(width);
      rows.push_back(std::move(fields));
    } else if (!rows.empty()) {
      rows.back().back() += '\n' + line;
    }
  }
  return rows;
}

std::string or_empty(const std::string& field) {
  return field == "(null)" || field == "none" || field == "N/A" || field == "n/a" ? "" : field;
}

}  // namespace shakedown::slurm
