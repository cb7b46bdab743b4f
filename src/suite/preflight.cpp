#include "suite/preflight.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <map>

#include "core/install_paths.hpp"
#include "run/run.hpp"
#include "slurm/client.hpp"
#include "suite/launch.hpp"

namespace shakedown::suite {
namespace {

constexpr double kLaunchDeadlineS = 150;
// Pyxis may have to pull the image first.
constexpr double kContainerLaunchDeadlineS = 480;
constexpr const char* kMpiDeadline = "60s";
constexpr int kAllocationWaitS = 20;

Finding problem(std::string check, std::string reason, std::string advice) {
  return {
      .check = std::move(check), .status = Status::kError, .reason = std::move(reason), .advice = std::move(advice)};
}

bool can_write_in(const Path& folder) {
  const Path file = folder / (".probe-" + this_node_name());
  try {
    write_file_atomically(file, "probe\n");
  } catch (const RunError&) {
    return false;
  }
  return ::unlink(file.c_str()) == 0;
}

Finding check_program(const run::RunFolder& folder, const run::Plan& plan, const run::Test& test) {
  const Strings command = benchmark_command(folder, plan, test);
  if (::access(command.front().c_str(), X_OK) != 0) {
    return problem("bad-profile",
                   fmt::format("test '{}' needs the program {}, which is missing", test.id, command.front()),
                   "Check the test's benchmark or program, and that Shakedown was built with MPI");
  }
  const Outcome outcome = test.program.empty()
                              ? run_command({.argv = command + Strings{"--check-libraries"}, .deadline_s = 60})
                              : Outcome{};
  if (outcome.ok()) return {.check = "preflight", .status = Status::kPass};
  if (outcome.exit_code == kExitBadInput) {
    return problem("bad-profile", fmt::format("test '{}' has bad options: {}", test.id, outcome.failure()),
                   "Correct its args in the profile");
  }
  return problem("library-missing",
                 fmt::format("{} cannot start: {}", Path(command.front()).filename().string(), outcome.failure()),
                 "Name the site's CUDA, NCCL and MPI under [site] modules or [site.env] in a profile. To measure only "
                 "the CPUs, give --backend cpu");
}

// The first thing that is wrong on this node, or a pass.
Finding check_this_node(const run::RunFolder& folder, const std::string& run_id) {
  const std::string path = folder.path().string();
  constexpr const char* kFolderAdvice =
      "Give --out a folder on a file system that every node mounts, or leave those nodes out with --exclude";
  if (!folder.has_plan() || folder.plan().run_id != run_id) {
    return problem("no-shared-filesystem", fmt::format("the run folder {} is not shared: it cannot be seen", path),
                   kFolderAdvice);
  }
  if (!can_write_in(path))
    return problem("no-shared-filesystem", fmt::format("the run folder {} cannot be written", path), kFolderAdvice);
  const run::Plan plan = folder.plan();
  if (!plan.site.scratch_dir.empty() && !can_write_in(plan.site.scratch_dir)) {
    return problem("bad-profile", fmt::format("the scratch_dir {} cannot be written", plan.site.scratch_dir),
                   "Make it, or name another in the profile");
  }
  for (const run::Test& test : plan.tests) {
    if (!plan.local && !plan.group_of(test).nodes.contains(this_node_name())) continue;
    if (Finding finding = check_program(folder, plan, test); finding.status != Status::kPass) return finding;
  }
  return {.check = "preflight", .status = Status::kPass};
}

// Throws for the first kind of problem, with all the nodes that have it.
void refuse_problems(const std::vector<Finding>& answers) {
  const auto first = std::ranges::find(answers, Status::kError, &Finding::status);
  if (first == answers.end()) return;
  NodeSet nodes;
  for (const Finding& answer : answers) {
    if (answer.reason == first->reason) nodes.insert(answer.node);
  }
  const std::string message =
      fmt::format("preflight: on {}, {}. {}", compress_hostlist(nodes), first->reason, first->advice);
  if (first->check == "library-missing") throw RunError(message);
  throw InputError(message);
}

struct Launch {
  Outcome outcome;
  NodeSet answered;

  [[nodiscard]] bool got_no_nodes() const {
    return answered.empty() &&
           (contains(outcome.err, "Unable to allocate") || contains(outcome.err, "nodes are busy") ||
            contains(outcome.err, "Immediate execution impossible"));
  }
};

class Prober {
 public:
  Prober(const run::RunFolder& folder, const run::Plan& plan) : folder_(folder), plan_(plan) {}

  [[nodiscard]] Launch inside_this_job(const NodeSet& nodes) const {
    Environment environment = plan_.local ? slurm::outside_any_job(current_environment()) : current_environment();
    // The shape that the user gave sbatch is not this step's.
    std::erase_if(environment, [](const auto& variable) {
      return variable.first.starts_with("SLURM_NTASKS") || variable.first == "SLURM_NPROCS" ||
             variable.first.starts_with("SLURM_MEM_PER");
    });
    return launch({}, nodes, environment);
  }

  // Not exclusive, and never on this job's nodes, so that nothing here waits for the job that asks.
  [[nodiscard]] Launch in_a_new_job(const NodeSet& nodes) const {
    const Strings salloc{
        "salloc",
        "--quiet",
        "--no-bell",
        fmt::format("--immediate={}", kAllocationWaitS),
        "--ntasks-per-node=1",
        "--job-name=" + run::job_name(plan_, "preflight"),
        "--nodelist=" + compress_hostlist(nodes),
        fmt::format("--nodes={}", nodes.size()),
        fmt::format(
            "--time={}",
            static_cast<int>(std::min(deadline_s(), plan_.partition_limit_s.value_or(deadline_s())) + 59) / 60)};
    return launch(salloc + placement_options(plan_) + plan_.site.sbatch_args, nodes,
                  slurm::outside_any_job(current_environment()));
  }

 private:
  [[nodiscard]] double deadline_s() const {
    return plan_.site.container_image.empty() ? kLaunchDeadlineS : kContainerLaunchDeadlineS;
  }

  // MPI's start-up does now and then fail by itself.
  [[nodiscard]] Launch launch(const Strings& allocator, const NodeSet& nodes, const Environment& environment) const {
    Launch first = launch_once(allocator, nodes, environment);
    return first.outcome.ok() || first.outcome.timed_out || first.answered.empty()
               ? first
               : launch_once(allocator, nodes, environment);
  }

  [[nodiscard]] Launch launch_once(const Strings& allocator, const NodeSet& nodes, Environment environment) const {
    const Strings probe{bin_dir() / "shakedown", "internal", "probe", folder_.path(), plan_.run_id};
    Launch launch{
        run_command({.argv = on_own_path(allocator + launcher_command(folder_, plan_, {nodes.size()}) + probe),
                     .deadline_s = deadline_s(),
                     .environment = site_environment(plan_.site, std::move(environment)),
                     .should_stop = stop_requested})};
    if (launch.outcome.stopped) throw RunError("the preflight was interrupted");
    Records records;
    parse_records(launch.outcome.out, "preflight", records);
    std::erase_if(records.findings, [](const Finding& finding) { return finding.check.starts_with("benchmark-"); });
    refuse_problems(records.findings);
    for (const Finding& answer : records.findings) launch.answered.insert(answer.node);
    // Ranks that never found each other each run alone, and succeed.
    const bool together =
        std::ranges::any_of(records.results, [&](const Result& result) { return result.nodes.size() == nodes.size(); });
    if (launch.outcome.ok() && !together)
      launch.outcome = {.exit_code = 1, .err = "the ranks did not join one MPI job"};
    return launch;
  }

  const run::RunFolder& folder_;
  const run::Plan& plan_;
};

void warn(run::Plan& plan, std::string reason) {
  plan.notes.push_back({.check = "preflight-partial", .status = Status::kWarn, .reason = std::move(reason)});
}

// Returns why the launcher does not work, or "".
std::string try_launcher(const run::RunFolder& folder, run::Plan& plan, const NodeSet& own_nodes,
                         const NodeSet& others) {
  const Prober prober(folder, plan);
  if (!own_nodes.empty()) {
    if (const Launch own = prober.inside_this_job(own_nodes); !own.outcome.ok()) return own.outcome.failure();
  }
  if (others.empty()) return "";
  const Launch all = prober.in_a_new_job(others);
  if (all.outcome.ok()) return "";
  if (all.got_no_nodes() || (all.answered.empty() && contains(all.outcome.err, "salloc: error"))) {
    warn(plan, fmt::format("The preflight could not get {} at once, and did not check them: {}.",
                           compress_hostlist(others), all.outcome.failure()));
    return "";
  }
  // One sick node must not keep the rest from being measured: that node is for the tests to name.
  const Strings names(others.begin(), others.end());
  const bool a_pair_works =
      names.size() > 2 && (prober.in_a_new_job({names[0], names[1]}).outcome.ok() ||
                           prober.in_a_new_job({names[names.size() - 2], names.back()}).outcome.ok());
  if (!a_pair_works) return all.outcome.failure();
  if (!all.answered.empty()) plan.silent_nodes = others - all.answered;
  warn(plan, fmt::format("The preflight's MPI launch worked on two nodes, but not on all of {}: {}.",
                         compress_hostlist(others), all.outcome.failure()));
  return "";
}

}  // namespace

void preflight(const run::RunFolder& folder, run::Plan& plan, const NodeSet& own_nodes, const NodeSet& free_nodes) {
  Strings launchers{plan.site.launcher};
  if (plan.site.launcher.empty()) {
    launchers = {"srun", "mpirun"};
    if (!plan.site.container_image.empty()) launchers.pop_back();
  }
  Strings failures;
  for (const std::string& launcher : launchers) {
    plan.site.launcher = launcher;
    const std::string failure = try_launcher(folder, plan, own_nodes, free_nodes - own_nodes);
    if (failure.empty()) return folder.write(plan);
    failures.push_back(fmt::format("{}: {}", launcher, failure));
  }
  throw RunError(fmt::format(
      "preflight: an MPI program does not start ({}). Check that every node can read {}, and name the site's MPI under "
      "[site] modules, srun_args or launcher in a profile",
      join(failures, " | "), install_prefix().string()));
}

int probe(const run::RunFolder& folder, const std::string& run_id) {
  Finding answer = check_this_node(folder, run_id);
  answer.node = this_node_name();
  fmt::print("{}\n", to_json_line(answer));
  std::fflush(stdout);
  // Even after a problem: the other ranks wait for this one, and the launcher would end them before they answer.
  Strings argv{bin_dir() / "shakedown-collectives",
               "--backend",
               "cpu",
               "--threads",
               "1",
               "--collective",
               "all_reduce",
               "-b",
               "8",
               "-e",
               "8",
               "-n",
               "1",
               "--json",
               "--deadline",
               kMpiDeadline};
  std::vector<char*> pointers;
  for (std::string& word : argv) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  ::execv(pointers.front(), pointers.data());
  throw_errno("cannot run " + argv.front());
}

}  // namespace shakedown::suite
