#include <fmt/core.h>

#include <algorithm>

#include "core/install_paths.hpp"
#include "core/process.hpp"
#include "core/records.hpp"
#include "core/time.hpp"
#include "health/guard/decide.hpp"
#include "health/guard/slurm_scheduler.hpp"
#include "health/guard/this_machine.hpp"
#include "health/guard/workers/workers.hpp"

namespace shakedown::health {
namespace {

constexpr double kCheckerPatienceS = 120;
constexpr int kExitWrongAnswer = 1;

struct Verdict {
  Status status = Status::kPass;
  std::string detail;
  /// The part that gave a wrong answer.
  std::optional<std::string> blamed;
};

// A failure becomes an incident by the policy's rules. What falls short of that still is no pass.
Verdict judge_checks(const CheckResults& results, const Policy& policy) {
  for (const CheckResult& result : results) {
    const auto rule = policy.checks.find(result.check);
    if (!bars_service(result) || (rule != policy.checks.end() && rule->second.record_only)) continue;
    return {Status::kError, fmt::format("{} {}: {}", to_text(result.status), result.check, result.reason)};
  }
  return {};
}

// Open MPI also exits with 1, when it cannot start. So our own benchmark is believed only for what it has recorded.
std::optional<std::string> recorded_failure(const std::string& json_lines) {
  Records records;
  parse_records(json_lines, "the benchmark's output", records);
  const auto result = std::ranges::find(records.results, Status::kFail, &Result::status);
  if (result != records.results.end()) return result->reason;
  const auto finding = std::ranges::find(records.findings, Status::kFail, &Finding::status);
  return finding == records.findings.end() ? std::nullopt : std::optional(finding->reason);
}

Verdict run_benchmark(const Guard& guard, const Settings& settings, Strings words, const GpuState* gpu) {
  const std::string part = gpu == nullptr ? "" : "gpu " + gpu->info.pci;
  // Without Slurm's variables, MPI runs as one process.
  Environment environment = guard_environment(guard.node, settings);
  environment["SHAKEDOWN_CONFIG"] = guard.config_file;
  if (gpu != nullptr) environment["CUDA_VISIBLE_DEVICES"] = gpu->info.uuid;
  for (std::string& word : words) word = replace_all(word, "%n", guard.node);
  const Outcome outcome = run_command({.argv = words,
                                       .deadline_s = settings.verify_deadline_s,
                                       .environment = environment,
                                       .on_output = [](std::string_view) {}});
  if (outcome.ok()) return {};
  const auto failure = settings.verify_command ? std::optional(outcome.failure()) : recorded_failure(outcome.out);
  const std::string detail =
      fmt::format("{}{}{}: {}", Path(words.front()).filename().string(), part.empty() ? "" : " on ", part,
                  printable(failure.value_or(outcome.failure())).substr(0, 300));
  if (!failure || outcome.exit_code != kExitWrongAnswer || outcome.timed_out) return {Status::kError, detail};
  return {Status::kFail, detail, part};
}

Verdict run_benchmarks(const Guard& guard, const Settings& settings, const std::vector<GpuState>& gpus) {
  const Strings words = settings.verify_command.value_or(Strings{bin_dir() / "shakedown-gemm", "--json"});
  if (words.empty()) return {.detail = "the checks passed, and no benchmark is set"};
  const bool each_gpu = settings.verify_each_gpu && !gpus.empty();
  for (std::size_t index = 0; index < (each_gpu ? gpus.size() : 1); ++index) {
    Verdict verdict = run_benchmark(guard, settings, words, each_gpu ? &gpus[index] : nullptr);
    if (verdict.status != Status::kPass) return verdict;
  }
  return {.detail = fmt::format("the checks passed, and so did the benchmark{}",
                                each_gpu ? " on " + count_of(gpus.size(), "GPU") : "")};
}

Verdict examine(Guard& guard, const Rules& rules) {
  FileDescriptor checker = guard.files.lock(kChecker, kCheckerPatienceS);
  if (!checker.is_open()) return {Status::kError, "an earlier round of checks has not ended"};
  Verdict verdict = judge_checks(run_round(guard, rules, Occasion::kVerification), rules.policy);
  checker.close();
  if (verdict.status != Status::kPass) return verdict;
  return run_benchmarks(guard, rules.settings, guard.files.read().gpus);
}

}  // namespace

bool verify_node(Guard& guard, const std::string& name) {
  const std::optional<Rules> rules = refresh(guard);
  if (!rules) return false;
  const Verdict verdict = examine(guard, *rules);
  // An Xid that the benchmark provoked must be in before the verdict.
  LogIntake().catch_up(guard, rules->policy);
  guard.files.update([&](HealthState& state) {
    Verification* const verification =
        state.outage && state.outage->verification ? &*state.outage->verification : nullptr;
    if (verification == nullptr || verification->name != name || verification->outcome) return;
    verification->outcome = verdict.status;
    verification->detail = verdict.detail;
    if (!verdict.blamed) return;
    open_own_incident(state, "verification", *verdict.blamed, verdict.detail,
                      verdict.blamed->empty() ? Remedy::kReboot : Remedy::kResetGpu, unix_time_s());
  });
  // The job's epilog starts a watcher where there is none: one started here would end with the job.
  if (guard.files.is_locked(kWatcher) || guard.files.is_locked(kTender)) wake_watcher(guard);
  return verdict.status == Status::kPass;
}

}  // namespace shakedown::health
