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
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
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
    const Outcome up = control("up", {"--simulate-gpus", "--no-accounting", "--conf", "PrologFlags="});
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

  // Slurm reads plugstack.conf again for each prolog and epilog.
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
  cluster_.run({"scancel", array});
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
    EXPECT_EQ(cluster_.run({"srun", "--nodelist=n1", "--gres=gpu:1", "--chdir=/", "echo", "ran"}), "ran");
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
