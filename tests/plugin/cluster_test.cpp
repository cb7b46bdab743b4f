// The plugin on real Slurm, in the sandbox.

#include <gmock/gmock.h>

#include <memory>
#include <set>

#include "core/job_store.hpp"
#include "core/process.hpp"
#include "core/time.hpp"
#include "tests/plugin/job_checks.hpp"
#include "tests/support/support.hpp"

namespace shakedown {
namespace {

using test::event_codes;
using test::eventually;
using test::pci_addresses;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

// Its build is a copy in which the hook can be replaced. It has Slurm's default prolog, which runs only with a step.
class Sandbox {
 public:
  Sandbox() {
    const Path plugin = "lib/shakedown/spank_shakedown.so";
    work_.write("build" / plugin, read_file(test::build_dir() / plugin), 0755);
    create_directory_symlink(test::build_dir() / "standins", work_ / "build/standins");
    make_directories(work_ / "build/bin");
    restore_hook();
    create_symlink(test::build_dir() / "bin/shakedown", work_ / "build/bin/shakedown");
    const Outcome up =
        control("up", {"--simulate-gpus", "--no-accounting", "--guard", "off", "--conf", "PrologFlags="});
    EXPECT_TRUE(up.ok()) << up.err;
  }
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox() { EXPECT_TRUE(control("down", {}).ok()); }

  // Its output, without the last newline.
  std::string run(const Strings& command) const {
    const Outcome outcome = control("run", command);
    EXPECT_TRUE(outcome.ok()) << quote_command(command) << ": " << outcome.failure();
    return std::string(trim(outcome.out));
  }

  [[nodiscard]] std::string submit(Strings options, const std::string& script = "sleep 3600") const {
    options.insert(options.begin(), {"sbatch", "--parsable", "--output=/dev/null", "--chdir=/", "--mem=1"});
    options.insert(options.end(), {"--wrap", script});
    return run(options);
  }

  void log_xid(const std::string& node, const std::string& pci, int code) const {
    LineWriter(dir_ / "nodes" / node / "kmsg").append(test::xid_line(pci, code));
  }

  // A shell command with which a task logs an Xid on the first GPU of its own node.
  [[nodiscard]] std::string xid_command(int code) const {
    return fmt::format("echo '{}' >>'{}'/nodes/$SLURMD_NODENAME/kmsg", test::xid_line("0000:18:00", code),
                       dir_.string());
  }

  [[nodiscard]] Path file(const std::string& name) const { return work_ / name; }

  [[nodiscard]] Outcome srun(Strings options, const std::string& script) const {
    options.insert(options.begin(), {"srun", "--chdir=/", "--mem=1"});
    options.insert(options.end(), {"sh", "-c", script});
    return control("run", options);
  }

  [[nodiscard]] std::vector<JobRecord> history(const std::string& job) const {
    return read_job_history(dir_ / "records", job);
  }

  // The job's record number `index`, once it is in that phase.
  JobRecord await(const std::string& job, const std::string& phase, std::size_t index = 0) const {
    std::vector<JobRecord> records;
    const bool arrived =
        eventually([&] { return (records = history(job)).size() > index && records[index].phase == phase; });
    EXPECT_TRUE(arrived) << "job " << job << " has no record in phase " << phase;
    return arrived ? records[index] : JobRecord();
  }

  void await_idle() const {
    EXPECT_TRUE(eventually([&] { return run({"sinfo", "--noheader", "--format=%D %t"}) == "4 idle"; }));
  }

  void remove_hook() const { remove(work_ / "build/bin/shakedown-hook"); }
  void replace_hook(const std::string& script) const {
    work_.write("build/bin/shakedown-hook", "#!/bin/sh\n" + script, 0755);
  }
  void restore_hook() const {
    remove_hook();
    create_symlink(test::build_dir() / "bin/shakedown-hook", work_ / "build/bin/shakedown-hook");
  }

  // Slurm reads plugstack.conf again for each prolog, step and epilog.
  void set_deadline_ms(int deadline_ms) const {
    const Path file = dir_ / "plugstack.conf";
    write_file_atomically(file, fmt::format("{} deadline_ms={}\n", trim(read_file(file)), deadline_ms));
  }

 private:
  [[nodiscard]] Outcome control(const char* action, const Strings& arguments) const {
    Command command{.argv = {test::source_dir() / "scripts/sandbox", action, dir_}, .deadline_s = 300};
    command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
    Environment environment = current_environment();
    environment["SHAKEDOWN_BUILD_DIR"] = work_ / "build";
    command.environment = environment;
    return run_command(command);
  }

  test::TempDir work_;
  Path dir_ = work_ / "cluster";
};

class PluginOnSlurm : public testing::Test {
 protected:
  static void SetUpTestSuite() { instance() = std::make_unique<Sandbox>(); }
  static void TearDownTestSuite() { instance().reset(); }

  void SetUp() override {
    cluster_.restore_hook();
    cluster_.set_deadline_ms(120'000);
  }
  void TearDown() override { cluster_.await_idle(); }

  const Sandbox& cluster_ = *instance();

 private:
  static std::unique_ptr<Sandbox>& instance() {
    static std::unique_ptr<Sandbox> sandbox;
    return sandbox;
  }
};

TEST_F(PluginOnSlurm, TwoJobsOnOneNodeEachGetTheirOwnGpusAndXids) {
  cluster_.log_xid("n3", "0000:18:00", 13);
  const std::string first = cluster_.submit({"--nodelist=n3", "--gres=gpu:2"});
  const JobRecord started = cluster_.await(first, "start");
  EXPECT_THAT(pci_addresses(started), ElementsAre("0000:18:00", "0000:2a:00"));
  EXPECT_EQ(text_field(started.topology, "switch_path"), "spine.leaf2.n3");
  EXPECT_TRUE(started.simulated);
  const std::string second = cluster_.submit({"--nodelist=n3", "--gres=gpu:1"});
  EXPECT_THAT(pci_addresses(cluster_.await(second, "start")), ElementsAre("0000:3a:00"));

  cluster_.log_xid("n3", "0000:2a:00", 79);
  cluster_.log_xid("n3", "0000:3a:00", 31);
  cluster_.log_xid("n4", "0000:3a:00", 48);
  EXPECT_TRUE(eventually([&] { return !cluster_.history(first).at(0).events.empty(); }));
  cluster_.run({"scancel", first, second});
  EXPECT_THAT(event_codes(cluster_.await(first, "end")), ElementsAre(79));
  EXPECT_THAT(event_codes(cluster_.await(second, "end")), ElementsAre(31));
}

TEST_F(PluginOnSlurm, AJobCannotClaimGpus) {
  const std::string job = cluster_.submit({"--export=ALL,SLURM_JOB_GPUS=7,SLURMD_NODENAME=x", "--nodelist=n1"}, "true");
  const JobRecord record = cluster_.await(job, "end");
  EXPECT_THAT(record.gpus, IsEmpty());
  EXPECT_EQ(record.node + record.gpus_unknown + record.events_unknown, "n1");
}

TEST_F(PluginOnSlurm, RecordsANodeThatRanNoStep) {
  const std::string job = cluster_.submit({"--nodelist=n1,n2", "--nodes=2", "--gres=gpu:1"}, "true");
  const JobRecord unused = cluster_.await(job, "end", 1);
  EXPECT_THAT(unused.gpus, SizeIs(1));
  EXPECT_THAT(unused.events_unknown, HasSubstr("no prolog"));
}

TEST_F(PluginOnSlurm, EachArrayTaskHasItsOwnRecord) {
  const std::string array = cluster_.submit({"--array=0-2", "--nodelist=n2", "--gres=gpu:1"});
  Strings tasks;
  EXPECT_TRUE(eventually([&] {
    tasks = split_lines(cluster_.run({"squeue", "--noheader", "--states=running", "--format=%A", "--jobs", array}));
    return tasks.size() == 3;
  }));
  std::set<std::string> uuids;
  for (const std::string& task : tasks) {
    for (const GpuInfo& gpu : cluster_.await(task, "start").gpus) uuids.insert(gpu.uuid);
  }
  EXPECT_THAT(uuids, SizeIs(3));
  EXPECT_THAT(cluster_.run({"shakedown", "job", array + "_1"}), HasSubstr("Job " + array + "_1"));
  cluster_.run({"scancel", array});
  Strings names;
  for (const std::string& task : tasks) {
    names.push_back(cluster_.await(task, "end").known_as);
    EXPECT_EQ(published_raw_id(cluster_.file("cluster/records"), names.back()), task);
  }
  EXPECT_THAT(names, testing::UnorderedElementsAre(array + "_0", array + "_1", array + "_2"));
}

TEST_F(PluginOnSlurm, SrunTellsOnlyTheNodeThatWasHit) {
  const Outcome hit = cluster_.srun({"--nodelist=n1,n2", "--nodes=2", "--ntasks=4", "--gres=gpu:1"},
                                    "[ $SLURM_PROCID = 3 ] || exit 0; " + cluster_.xid_command(79) + "; exit 7");
  EXPECT_EQ(hit.exit_code, 7);
  EXPECT_THAT(hit.err, ContainsRegex("step 0 on n2: The job was hit by a hardware fault.*Xid 79 on GPU 0000:18:00"));
  EXPECT_THAT(hit.err, Not(ContainsRegex("on n1|step 0 on.*step 0 on")));
  cluster_.await_idle();
  const Outcome clean = cluster_.srun({"--nodelist=n2", "--gres=gpu:1"}, "true");
  EXPECT_TRUE(clean.ok());
  EXPECT_THAT(clean.out + clean.err, Not(HasSubstr("shakedown")));
}

TEST_F(PluginOnSlurm, ABatchJobAndItsStepsAreToldInTheirOwnOutput) {
  const Path step_script = cluster_.file("step.sh");
  write_file_atomically(step_script, cluster_.xid_command(31) + "; exit 1");
  const std::string job = cluster_.submit({"--nodelist=n3", "--gres=gpu:1", "--output", cluster_.file("batch.out")},
                                          fmt::format("srun true; srun sh '{}'; srun --error='{}' true",
                                                      step_script.string(), cluster_.file("2.err").string()));
  const JobRecord record = cluster_.await(job, "end");
  EXPECT_THAT(
      read_file(cluster_.file("batch.out")),
      ContainsRegex(fmt::format("job {0}, step 1 on n3: [^\n]*its own bug.*job {0} on n3: [^\n]*its own bug", job)));
  EXPECT_EQ(read_file(cluster_.file("2.err")), "");
  EXPECT_THAT(record.steps_hit, SizeIs(2));
}

TEST_F(PluginOnSlurm, EachComponentOfAHeterogeneousJobHasItsOwnRecord) {
  const Path step_script = cluster_.file("component.sh");
  write_file_atomically(step_script, cluster_.xid_command(48));
  const std::string job =
      cluster_.run({"sbatch", "--parsable", "--output", cluster_.file("het.out"), "--chdir=/", "--mem=1",
                    "--nodelist=n1", "--gres=gpu:2", ":", "--mem=1", "--nodelist=n4", "--gres=gpu:1", "--wrap",
                    fmt::format("srun true : sh '{}'", step_script.string())});
  const JobRecord first = cluster_.await(job, "end");
  const JobRecord second = cluster_.await(std::to_string(parse_integer(job).value_or(0) + 1), "end");
  EXPECT_EQ(first.known_as + ' ' + second.known_as, fmt::format("{0}+0 {0}+1", job));
  EXPECT_THAT(first.gpus, SizeIs(2));
  EXPECT_THAT(first.events, IsEmpty());
  EXPECT_THAT(event_codes(second), ElementsAre(48));
  EXPECT_THAT(read_file(cluster_.file("het.out")), HasSubstr("job " + job + "+1, step 0 on n4"));
  EXPECT_THAT(cluster_.run({"shakedown", "job", job + "+1"}), HasSubstr("on n4: 1 GPU, 1 event"));
}

TEST_F(PluginOnSlurm, ARequeuedJobKeepsTheFaultOfItsFirstAttempt) {
  const std::string job = cluster_.submit({"--nodelist=n4", "--gres=gpu:1", "--requeue"});
  cluster_.await(job, "start");
  cluster_.log_xid("n4", "0000:18:00", 79);
  cluster_.run({"scontrol", "requeue", job});
  cluster_.await(job, "end");
  cluster_.await_idle();
  // slurmd refuses a launch in the second in which it revoked the job's credential, and Slurm would then hold the job.
  sleep_for_s(2);
  cluster_.run({"scontrol", "update", "job=" + job, "StartTime=now"});
  EXPECT_EQ(cluster_.await(job, "start", 1).attempt, 1);
  cluster_.run({"scancel", job});
  EXPECT_THAT(cluster_.await(job, "end", 1).events, IsEmpty());
  EXPECT_THAT(event_codes(cluster_.await(job, "end", 0)), ElementsAre(79));
}

TEST_F(PluginOnSlurm, ABrokenHookHarmsNeitherJobNorNode) {
  const auto expect_a_job_to_run = [&] {
    const Outcome step = cluster_.srun({"--nodelist=n1", "--gres=gpu:1"}, "echo ran; exit 5");
    EXPECT_EQ(step.exit_code, 5);
    EXPECT_EQ(step.out, "ran\n");
    EXPECT_THAT(step.err, Not(HasSubstr("shakedown")));
    const std::string job = cluster_.submit({"--nodelist=n2", "--gres=gpu:1"}, "exit 6");
    EXPECT_TRUE(eventually([&] { return contains(cluster_.run({"scontrol", "show", "job", job}), " ExitCode=6:0"); }));
    cluster_.await_idle();
  };
  cluster_.replace_hook("kill -KILL $$");
  expect_a_job_to_run();
  cluster_.remove_hook();
  expect_a_job_to_run();
  cluster_.set_deadline_ms(300);
  cluster_.replace_hook("exec /bin/sleep 3600");
  expect_a_job_to_run();
}

}  // namespace
}  // namespace shakedown
