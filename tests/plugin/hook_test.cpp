// shakedown-hook as the plugin runs it, without Slurm.

#include <gmock/gmock.h>
#include <grp.h>
#include <unistd.h>

#include "core/job_store.hpp"
#include "core/process.hpp"
#include "hook/workers.hpp"
#include "tests/plugin/job_checks.hpp"
#include "tests/support/support.hpp"

namespace shakedown::hook {
namespace {

using test::event_codes;
using test::eventually;
using test::pci_addresses;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

constexpr const char* kGpu0 = "0000:18:00";
constexpr const char* kGpu1 = "0000:2a:00";

class Hook : public testing::Test {
 protected:
  void SetUp() override {
    const Path library = test::build_dir() / "standins/libnvidia-ml.so.1";
    if (!exists(library)) GTEST_SKIP() << "built without nvml.h";
    make_store();
    dir_.write("kmsg", "");
    dir_.write("gres.conf", "Name=gpu File=/dev/nvidia[0-7]");
    dir_.write(
        "shakedown.toml",
        fmt::format(
            "records_dir = '{0}/records'\nspool_dir = '{0}/spool'\nkernel_log = '{0}/kmsg'\nnvml_library = '{1}'",
            dir_.path().string(), library.string()));
  }

  void TearDown() override {
    EXPECT_TRUE(eventually([&] { return spool_.running().empty() && !spool_.has_unpublished(); }));
    EXPECT_TRUE(
        eventually([&] { return spool_.try_lock(kFollower).is_open() && spool_.try_lock(kPublisher).is_open(); }));
  }

  void make_store() const { TrustedFolder::make(store_); }

  Outcome run(const Strings& arguments) {
    Command command{.argv = {test::build_dir() / "bin/shakedown-hook"}, .deadline_s = 120, .environment = environment_};
    command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
    return run_command(command);
  }

  void hook(const char* phase, const char* job, const char* gpus = "0") {
    environment_["SLURM_JOB_GPUS"] = gpus;
    const Outcome outcome = run({phase, "--job", job, "--uid", std::to_string(owner_)});
    EXPECT_TRUE(outcome.ok()) << outcome.failure();
  }

  void log_xid(const char* pci, int code) const { LineWriter(dir_ / "kmsg").append(test::xid_line(pci, code)); }

  JobRecord await(const char* job, const std::function<bool(const JobRecord&)>& condition) const {
    std::vector<JobRecord> records;
    EXPECT_TRUE(eventually([&] {
      records = read_job_records(store_, job);
      return !records.empty() && condition(records[0]);
    })) << try_read_file(dir_ / "spool/hook.log").value_or("");
    return records.empty() ? JobRecord() : records[0];
  }

  JobRecord await_phase(const char* job, const std::string& phase) const {
    return await(job, [&](const JobRecord& record) { return record.phase == phase; });
  }

  JobRecord run_job(const char* job, const char* gpus) {
    hook("prolog", job, gpus);
    log_xid(kGpu0, 31);
    log_xid(kGpu1, 79);
    hook("epilog", job, gpus);
    return await_phase(job, "end");
  }

  // Keeps a worker from running, as if it were dead or stuck.
  FileDescriptor hold(const char* worker) const {
    FileDescriptor lock;
    EXPECT_TRUE(eventually([&] { return (lock = spool_.try_lock(worker)).is_open(); }));
    return lock;
  }

  const test::TempDir dir_;
  const Path store_ = dir_ / "records";
  const Spool spool_{dir_ / "spool"};
  uid_t owner_ = ::geteuid();
  Environment environment_{{"SLURMD_NODENAME", "n1"}, {"SLURM_CONF", dir_ / "slurm.conf"}};
};

TEST_F(Hook, ShowsTheGpusAndEventsWhileTheJobRuns) {
  log_xid(kGpu0, 13);
  hook("prolog", "1", "0,7");
  EXPECT_THAT(pci_addresses(await_phase("1", "start")), ElementsAre(kGpu0, "0000:db:00"));
  log_xid(kGpu1, 31);
  log_xid(kGpu0, 79);
  const JobRecord running = await("1", [](const JobRecord& record) { return !record.events.empty(); });
  EXPECT_THAT(event_codes(running), ElementsAre(79));
  EXPECT_EQ(running.phase + running.gpus_unknown + running.events_unknown, "start");
  EXPECT_TRUE(running.simulated);
  hook("epilog", "1");
  EXPECT_THAT(event_codes(await_phase("1", "end")), ElementsAre(79));
}

TEST_F(Hook, ALateFollowerStillCreditsEachJobWithItsOwnTime) {
  FileDescriptor follower = hold(kFollower);
  hook("prolog", "1");
  log_xid(kGpu0, 13);
  hook("epilog", "1");
  log_xid(kGpu0, 31);
  hook("prolog", "2");
  log_xid(kGpu0, 79);
  follower.close();
  hook("epilog", "2");
  EXPECT_THAT(event_codes(await_phase("1", "end")), ElementsAre(13));
  EXPECT_THAT(event_codes(await_phase("2", "end")), ElementsAre(79));
}

TEST_F(Hook, MapsMinorNumbers) {
  environment_["SHAKEDOWN_SIMULATED_NVML"] = "minors=1,0";
  const JobRecord record = run_job("1", "0");
  EXPECT_THAT(pci_addresses(record), ElementsAre(kGpu1));
  EXPECT_THAT(event_codes(record), ElementsAre(79));
}

TEST_F(Hook, AJobWithoutGpusKeepsEveryEventAndLeavesNvmlAlone) {
  environment_["SHAKEDOWN_SIMULATED_NVML"] = "nvmlInit_v2=crash";
  const JobRecord record = run_job("1", "");
  EXPECT_EQ(record.gpus_unknown + text_field(record.topology, "unknown"), "");
  EXPECT_THAT(event_codes(record), ElementsAre(31, 79));
}

TEST_F(Hook, ACrashInNvmlLosesNoEvent) {
  environment_["SHAKEDOWN_SIMULATED_NVML"] = "nvmlInit_v2=crash";
  const JobRecord record = run_job("1", "0");
  EXPECT_THAT(record.gpus_unknown, HasSubstr("reading the hardware failed"));
  EXPECT_THAT(event_codes(record), ElementsAre(31, 79));
}

TEST_F(Hook, ALostGpuIsUnknownAndLosesNoEvent) {
  environment_["SHAKEDOWN_SIMULATED_NVML"] = "nvmlDeviceGetHandleByIndex_v2:1=15";
  const JobRecord record = run_job("1", "0,1");
  EXPECT_THAT(pci_addresses(record), ElementsAre(kGpu0));
  EXPECT_THAT(record.gpus_unknown, HasSubstr("/dev/nvidia1, which may be lost"));
  EXPECT_THAT(event_codes(record), ElementsAre(31, 79));
}

TEST_F(Hook, AnUnreadableLogIsUnknown) {
  remove(dir_ / "kmsg");
  hook("prolog", "1");
  hook("epilog", "1");
  EXPECT_THAT(await_phase("1", "end").events_unknown, HasSubstr("cannot read the kernel log"));
}

TEST_F(Hook, AnEpilogAloneGivesTheGpusButClaimsNoCleanLog) {
  hook("epilog", "1", "1");
  const JobRecord record = await_phase("1", "end");
  EXPECT_THAT(pci_addresses(record), ElementsAre(kGpu1));
  EXPECT_THAT(record.events_unknown, HasSubstr("PrologFlags=Alloc"));
}

TEST_F(Hook, ARepeatedEpilogErasesNothing) {
  const JobRecord record = run_job("1", "0");
  hook("epilog", "1");
  TearDown();
  remove(dir_ / "spool/finished/1");
  hook("epilog", "1");
  TearDown();
  EXPECT_THAT(read_job_history(store_, "1"), ElementsAre(record));
}

TEST_F(Hook, ANewAttemptEndsOneThatHadNoEpilog) {
  hook("prolog", "1");
  log_xid(kGpu0, 79);
  environment_["SLURM_JOB_RESTART_COUNT"] = "1";
  hook("prolog", "1");
  hook("epilog", "1");
  TearDown();
  const auto history = read_job_history(store_, "1");
  ASSERT_THAT(history, SizeIs(2));
  EXPECT_THAT(event_codes(history[0]), ElementsAre(79));
  EXPECT_THAT(history[0].events_unknown, HasSubstr("no epilog"));
  EXPECT_THAT(history[1].events, IsEmpty());
}

TEST_F(Hook, ClosesJobsFromBeforeARebootAndDropsDamagedOnes) {
  spool_.begin({.record = {.job_id = "1", .node = "n1", .boot_id = "earlier", .events = {{.kind = "xid", .code = 79}}},
                .owner = owner_,
                .described = true});
  dir_.write("spool/running/3.0.job", "");
  run_job("2", "0");
  const JobRecord record = await_phase("1", "end");
  EXPECT_THAT(event_codes(record), ElementsAre(79));
  EXPECT_THAT(record.events_unknown, HasSubstr("rebooted"));
}

TEST_F(Hook, AStuckPublisherDelaysNothing) {
  FileDescriptor publisher = hold(kPublisher);
  hook("prolog", "1");
  hook("epilog", "1");
  ASSERT_TRUE(eventually([&] { return spool_.running().empty(); }));
  EXPECT_THAT(read_job_records(store_, "1"), IsEmpty());
  publisher.close();
  run_job("2", "0");
  EXPECT_THAT(await_phase("1", "end").gpus, SizeIs(1));
}

TEST_F(Hook, RecordsWaitForTheSharedFolder) {
  remove(store_);
  hook("prolog", "1");
  hook("epilog", "1");
  EXPECT_TRUE(eventually([&] { return contains(try_read_file(dir_ / "spool/hook.log").value_or(""), "/records"); }));
  make_store();
  EXPECT_THAT(await_phase("1", "end").gpus, SizeIs(1));
}

TEST_F(Hook, OnlyTheOwnerAndRootCanReadARecord) {
  if (::geteuid() != 0) GTEST_SKIP() << "needs root";
  owner_ = 4242;
  run_job("1", "0");
  permissions(store_, std::filesystem::perms{0755});
  const auto read_as = [&](uid_t user) {
    // From inside, since the temporary folder's parents may be closed to others.
    if (::chdir(store_.c_str()) != 0 || ::setgroups(0, nullptr) != 0 || ::setgid(user) != 0 || ::setuid(user) != 0) {
      std::_Exit(1);
    }
    std::size_t records = 0;
    const std::string error = test::error_from([&] { records = read_job_records(".", "1").size(); });
    fmt::print(stderr, "{} read; {}", records, error);
    std::_Exit(0);
  };
  EXPECT_EXIT(read_as(4242), testing::ExitedWithCode(0), "1 read");
  EXPECT_EXIT(read_as(4243), testing::ExitedWithCode(0), "not permitted: only the owner of job 1");
}

TEST_F(Hook, RefusesBadUsage) {
  for (const Strings& arguments : std::vector<Strings>{{},
                                                       {"prolog", "--job", "../1", "--uid", "0"},
                                                       {"prolog", "--job", "1"},
                                                       {"prolog", "--jo", "1", "--uid", "0"},
                                                       {"follow", "--config"},
                                                       {"follow", "--config", dir_.write("empty.toml", "")}}) {
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.exit_code, 2) << quote_command(arguments);
    EXPECT_THAT(outcome.err, testing::StartsWith("shakedown-hook: "));
  }
}

}  // namespace
}  // namespace shakedown::hook
