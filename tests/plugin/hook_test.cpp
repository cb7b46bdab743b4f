// shakedown-hook as the plugin runs it, without Slurm.

#include <gmock/gmock.h>
#include <grp.h>
#include <unistd.h>

#include "analysis/job_faults.hpp"
#include "core/job_store.hpp"
#include "core/process.hpp"
#include "core/time.hpp"
#include "hook/gpu_users.hpp"
#include "hook/workers.hpp"
#include "node/identity.hpp"
#include "tests/plugin/job_checks.hpp"
#include "tests/support/support.hpp"

namespace shakedown::hook {
namespace {

using test::event_codes;
using test::eventually;
using test::pci_addresses;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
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
    dir_.write("root/nvml.script", "");
    dir_.write("gres.conf", "Name=gpu File=/dev/nvidia[0-7]");
    dir_.write(
        "shakedown.toml",
        fmt::format(
            "records_dir = '{0}/records'\nspool_dir = '{0}/spool'\nkernel_log = '{0}/kmsg'\nnvml_library = '{1}'\n"
            "system_root = '{0}/root'\noperators_group = '4300'\n",
            dir_.path().string(), library.string()));
  }

  void TearDown() override {
    EXPECT_TRUE(eventually([&] { return spool_.running().empty() && !spool_.has_unpublished(); }));
    EXPECT_TRUE(
        eventually([&] { return spool_.try_lock(kFollower).is_open() && spool_.try_lock(kPublisher).is_open(); }));
  }

  // Freshly pruned, or a pruner would start and outlive the test.
  void make_store() const {
    TrustedFolder::make(dir_ / "new").write(".pruned", "");
    rename(dir_ / "new", store_);
  }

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

  void script(const std::string& words) const { LineWriter(dir_ / "root/nvml.script").append(words); }

  // What the step is told as it ends.
  std::string end_step(const char* job, const char* step, double started_unix_s = unix_time_s(), Strings more = {}) {
    more.insert(more.begin(), {"step", "--job", job, "--step", step, "--since", fmt::format("{:.6f}", started_unix_s)});
    const Outcome outcome = run(more);
    EXPECT_TRUE(outcome.ok()) << outcome.failure();
    return outcome.err;
  }

  JobRecord start_job(const char* job, const char* gpus) {
    hook("prolog", job, gpus);
    return await_phase(job, "start");
  }

  JobRecord end_job(const char* job) {
    hook("epilog", job);
    return await_phase(job, "end");
  }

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

TEST_F(Hook, Report07AJobGetsTheFiguresOfItsDeviceFileAndNotOfThatNvmlIndex) {
  script("minors=6,1,2,3,4,5,0,7 temperature_c:6=66");
  const JobRecord started = start_job("1", "0");
  ASSERT_THAT(pci_addresses(started), ElementsAre("0000:ba:00"));
  EXPECT_THAT(started.gpus[0].uuid, testing::EndsWith("-000000000006"));
  EXPECT_EQ(number_field(started.gpu_states.at(0).start, "temperature_c"), 66);
  log_xid(kGpu0, 79);
  log_xid("0000:ba:00", 31);
  EXPECT_THAT(event_codes(end_job("1")), ElementsAre(31));
}

TEST_F(Hook, Report08AnXidIsRecordedOnceAndLaterJobsStartClean) {
  start_job("1", "0");
  log_xid(kGpu0, 94);
  script("ecc_uncorrected:0=1");
  const JobRecord hit = end_job("1");
  EXPECT_THAT(event_codes(hit), ElementsAre(94));
  EXPECT_THAT(analysis::state_changes(hit), SizeIs(1));

  start_job("2", "0");
  EXPECT_EQ(end_step("2", "0"), "");
  const JobRecord later = end_job("2");
  EXPECT_THAT(later.events, IsEmpty());
  EXPECT_THAT(analysis::state_changes(later), IsEmpty());
  EXPECT_THAT(read_job_history(store_, "1"), ElementsAre(hit));
}

TEST_F(Hook, Report23EachJobRecordsTheDriverThatItRanOn) {
  script("driver=570.86.15");
  run_job("1", "0");
  script("driver=580.65.06 vbios=96.00.74.00.01");
  const JobRecord upgraded = run_job("2", "0");
  EXPECT_EQ(text_field(read_job_records(store_, "1").at(0).versions, "driver"), "570.86.15");
  EXPECT_EQ(text_field(upgraded.versions, "driver"), "580.65.06");
  EXPECT_EQ(upgraded.gpus.at(0).vbios, "96.00.74.00.01");
}

TEST_F(Hook, AJobWithoutGpusGetsNoEventAndLeavesNvmlAlone) {
  script("nvmlInit_v2=crash");
  start_job("1", "");
  log_xid(kGpu0, 79);
  LineWriter(dir_ / "kmsg").append("nvidia-nvswitch0: SXid (PCI:0000:a9:00.0): 20034, Fatal, Link 30 LTSSM Fault Up");
  EXPECT_EQ(end_step("1", "0"), "");
  const JobRecord record = end_job("1");
  EXPECT_EQ(record.gpus_unknown + text_field(record.topology, "unknown"), "");
  EXPECT_THAT(record.events, IsEmpty());
}

TEST_F(Hook, WhereSlurmHandsOutNoGpusAJobMayHaveUsedAny) {
  dir_.write("gres.conf", "NodeName=n2 Name=gpu File=/dev/nvidia[0-7]");
  start_job("1", "");
  log_xid(kGpu0, 31);
  EXPECT_THAT(end_step("1", "0"), AllOf(HasSubstr("may not concern this job"), Not(HasSubstr("its own bug"))));
  EXPECT_THAT(event_codes(end_job("1")), ElementsAre(31));
}

TEST_F(Hook, RecordsStatesAndAffinityAtBothEnds) {
  const Path devices = dir_ / "root/sys/devices";
  const auto add_nic = [&](const std::string& name, const Path& place) {
    const Path nic = "root/sys/class/infiniband/" + name;
    dir_.write(nic / "ports/1/state", "4: ACTIVE\n");
    dir_.write(nic / "ports/1/counters/symbol_error", "2\n");
    dir_.write(nic / "ports/1/counters/port_xmit_data", "0\n");
    make_directories(devices / place);
    create_directory_symlink(devices / place, dir_ / nic / "device");
  };
  add_nic("mlx5_0", "pci0/switch1/0000:19:00.0");
  add_nic("mlx5_1", "pci0/switch2/0000:29:00.0");
  dir_.write(devices / "pci0/switch2/0000:2a:00.0/numa_node", "1\n");
  make_directories(dir_ / "root/sys/bus/pci/devices");
  create_directory_symlink(devices / "pci0/switch2/0000:2a:00.0", dir_ / "root/sys/bus/pci/devices/0000:2a:00.0");

  const JobRecord started = start_job("1", "1,2");
  EXPECT_THAT(started.gpus.at(0).nics, ElementsAre("mlx5_1"));
  EXPECT_EQ(started.gpus.at(0).numa_node, 1);
  script("nvlinks_down:1=4 temperature_c=70 energy_j=2e6 lost:2=on ecc_uncorrected:0=9");
  dir_.write("root/sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error", "7\n");
  dir_.write("root/sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data", "1000\n");
  dir_.write("root/sys/class/infiniband/mlx5_1/ports/1/state", "1: DOWN\n");
  Strings changes;
  for (const auto& change : analysis::state_changes(end_job("1"))) {
    changes.push_back(fmt::format("{} {} {}", change.part, change.reading, to_text(change.end)));
  }
  EXPECT_THAT(changes, ElementsAre("gpu 0000:3a:00 lost true", "gpu 0000:2a:00 nvlinks_active 17",
                                   "nic mlx5_0:1 symbol_error 7", "nic mlx5_1:1 state DOWN"));
}

TEST_F(Hook, AGpuThatCannotBeOpenedIsUnknownAndNotLost) {
  start_job("1", "0");
  script("nvmlDeviceGetHandleByIndex_v2:0=999");
  const JobRecord record = end_job("1");
  EXPECT_THAT(text_field(record.gpu_states.at(0).end, "unknown"), HasSubstr("cannot open GPU 0"));
  EXPECT_THAT(analysis::state_changes(record), IsEmpty());
}

TEST_F(Hook, AReadingAfterAShortJobIsNotItsStart) {
  FileDescriptor follower = hold(kFollower);
  hook("prolog", "1");
  hook("epilog", "1");
  follower.close();
  const PartStates gpu = end_job("1").gpu_states.at(0);
  EXPECT_THAT(text_field(gpu.start, "unknown"), HasSubstr("had ended"));
  EXPECT_EQ(number_field(gpu.end, "pcie_width"), 16);
}

TEST_F(Hook, MigSlicesKeepTheirFaultsApartUnlessTheGpuIsHit) {
  dir_.write("gres.conf", "AutoDetect=nvml");
  script("mig:0=2");
  environment_["SHAKEDOWN_SLURM_RELEASE"] = "2411";
  const MigSlice first = start_job("1", "7").gpus.at(0).mig_slices.at(0);
  environment_["CUDA_VISIBLE_DEVICES"] = replace_all(first.uuid, "-0000-4000-", "-0001-4000-");
  EXPECT_EQ(start_job("2", "99").gpus.at(0).mig_slices.at(0).gpu_instance, 2);
  log_xid("0000:18:00 GPU-I:01 GPU-CI:00", 31);
  log_xid("0000:18:00 GPU-I:02", 94);
  log_xid("0000:18:00 GPU-I:02", 95);
  log_xid(kGpu0, 79);
  const JobRecord record = end_job("1");
  EXPECT_THAT(event_codes(record), ElementsAre(31, 95, 79));
  EXPECT_EQ(analysis::doubt_about(record), "");
  EXPECT_THAT(event_codes(end_job("2")), ElementsAre(94, 95, 79));
}

TEST_F(Hook, NoJobIsBlamedForAGpuThatItShared) {
  start_job("1", "0");
  start_job("2", "0");
  log_xid(kGpu0, 31);
  EXPECT_THAT(end_step("2", "0"), HasSubstr("another job used the same GPU"));
  EXPECT_NE(analysis::doubt_about(end_job("1")), "");
  end_job("2");
  EXPECT_EQ(analysis::doubt_about(run_job("3", "0")), "");
}

TEST_F(Hook, RemembersSlurmsNumbersWhenNvmlLosesAGpuOrFails) {
  dir_.write("gres.conf", "AutoDetect=nvml");
  run_job("1", "5");
  for (const auto& [job, fault] : {std::pair{"2", "hidden:0=on"}, {"3", "nvmlInit_v2=crash"}}) {
    script(fault);
    const JobRecord record = run_job(job, "1");
    EXPECT_THAT(pci_addresses(record), ElementsAre(kGpu1));
    EXPECT_THAT(event_codes(record), ElementsAre(79));
    EXPECT_NE(text_field(record.gpu_states.at(0).start, "unknown"), "");
  }
}

TEST_F(Hook, AHungNvmlHoldsUpNeitherJobsNorTheirEvents) {
  start_job("1", "0");
  script("nvmlInit_v2=hang");
  hook("prolog", "2", "1");
  log_xid(kGpu0, 119);
  EXPECT_THAT(event_codes(await("1", [](const JobRecord& record) { return !record.events.empty(); })),
              ElementsAre(119));
  EXPECT_EQ(end_step("2", "0"), "");
  log_xid(kGpu1, 79);
  EXPECT_THAT(end_step("2", "1"), HasSubstr("was hit by a hardware fault"));
  hook("epilog", "1");
  script("nvmlInit_v2=0");
  end_job("2");
  // As a child does that cannot be killed.
  const FileDescriptor stuck = hold("nvml");
  EXPECT_THAT(text_field(start_job("3", "0").gpu_states.at(0).start, "unknown"), HasSubstr("still stuck"));
  end_job("3");
}

TEST_F(Hook, TellsEachStepOfItsOwnFaultsAndTheScriptOfAll) {
  start_job("1", "0");
  const double script_began_s = unix_time_s();
  log_xid(kGpu1, 79);
  log_xid(kGpu0, 45);
  EXPECT_EQ(end_step("1", "0"), "");
  for (int repeat = 0; repeat < 40; ++repeat) log_xid(kGpu0, 31);
  EXPECT_THAT(end_step("1", "1", script_began_s),
              AllOf(HasSubstr("job 1, step 1 on n1"), HasSubstr("usually its own bug")));
  EXPECT_EQ(end_step("1", "1", script_began_s), "");
  EXPECT_THAT(end_step("1", "2", script_began_s), HasSubstr("Xid 31 on GPU 0000:18:00"));
  EXPECT_EQ(end_step("1", "3"), "");
  log_xid(kGpu0, 31);
  log_xid(kGpu0, 48);
  EXPECT_THAT(end_step("1", "4"), AllOf(HasSubstr("was hit by a hardware fault"), HasSubstr("Xid 31")));
  await("1", [](const JobRecord& record) { return record.events.size() == 34; });

  // The log has lost what the record has.
  dir_.write("kmsg", "");
  EXPECT_THAT(end_step("1", "4294967291", script_began_s, {"--known-as", "1_7"}),
              AllOf(HasSubstr("job 1_7 on n1"), HasSubstr("Xid 48"), HasSubstr("Xid 31")));
  Strings steps;
  for (const Fields& step : end_job("1").steps_hit)
    steps.push_back(text_field(step, "step") + ' ' + text_field(step, "cause"));
  EXPECT_THAT(steps, ElementsAre("1 job", "2 job", "4 hardware", "batch hardware"));
  EXPECT_EQ(published_raw_id(store_, "1_7"), "1");
  EXPECT_EQ(end_step("2", "0"), "");
}

TEST_F(Hook, SaysWhoWasOnAGpuAtATime) {
  const double before_s = unix_time_s();
  FileDescriptor follower = hold(kFollower);
  hook("prolog", "1", "0");
  const double during_s = unix_time_s();
  EXPECT_THAT(users_of_gpu(spool_, kGpu1, during_s), ElementsAre(GpuUser{1, owner_, false}));
  follower.close();
  start_job("2", "");
  end_job("1");
  start_job("3", "0");
  EXPECT_THAT(users_of_gpu(spool_, kGpu0, before_s), IsEmpty());
  EXPECT_THAT(users_of_gpu(spool_, kGpu1, during_s), IsEmpty());
  EXPECT_THAT(users_of_gpu(spool_, kGpu0, during_s), ElementsAre(GpuUser{1, owner_}));
  EXPECT_THAT(users_of_gpu(spool_, "", unix_time_s()), ElementsAre(GpuUser{3, owner_}));
  end_job("2");
  end_job("3");
}

TEST_F(Hook, FinishesAJobThatTheFirstReleaseSpooled) {
  const std::string record =
      R"("record":{"attempt":0,"boot_id":"BOOT","events":[{"code":31,"injected":false,"kind":"xid","pci":"0000:18:00",)"
      R"("text":"t"}],"events_omitted":0,"events_unknown":"","gpus":[{"index":0,"memory_bytes":1,"name":"G","nics":[],)"
      R"("numa_node":null,"pci":"0000:18:00","serial":"s","uuid":"GPU-1"}],"gpus_unknown":"","job_id":"1","node":"n1",)"
      R"("phase":"start","schema":1,"simulated":true,"source":"plugin","time_unix_s":NOW,"topology":{"cpus":2},)"
      R"("type":"job","versions":{"driver":"1"}},)";
  const node::LogPosition position = node::KernelLog::end_of(dir_ / "kmsg");
  dir_.write(
      "spool/running/1.0.job",
      fmt::format(R"({{"described":true,"had_prolog":true,"kernel_log":"{}","owner":{},)"
                  R"("position":{{"next":0,"stream":"{}"}},{}"schema":1,"slurm_gpus":"0","type":"spooled_job"}})",
                  (dir_ / "kmsg").string(), owner_, position.stream,
                  replace_all(replace_all(record, "BOOT", node::boot_id()), "NOW", std::to_string(unix_time_s() - 9))));
  dir_.write("spool/finished/7", "");
  log_xid(kGpu0, 79);
  EXPECT_THAT(users_of_gpu(spool_, kGpu0, unix_time_s()), ElementsAre(GpuUser{1, owner_}));
  EXPECT_THAT(end_step("1", "0"), HasSubstr("Xid 31"));
  const JobRecord ended = end_job("1");
  EXPECT_THAT(event_codes(ended), ElementsAre(31, 79));
  EXPECT_EQ(ended.gpus.at(0).uuid + text_field(ended.versions, "driver"), "GPU-11");
}

TEST_F(Hook, PublishingPrunesOnceADay) {
  const auto age = [](const Path& path, int days) {
    last_write_time(path, std::filesystem::file_time_type::clock::now() - std::chrono::days(days));
  };
  age(dir_.write("records/0/5/n1.0.json", "{}").parent_path(), 367);
  age(dir_.write("records/0/6/n1.0.json", "{}").parent_path(), 365);
  age(store_ / ".pruned", 2);
  run_job("1", "");
  EXPECT_TRUE(eventually([&] { return !exists(store_ / "0/5"); }));
  const FileDescriptor pruner = hold(kPruner);
  EXPECT_TRUE(exists(store_ / "0/6/n1.0.json"));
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
  remove_all(store_);
  hook("prolog", "1");
  hook("epilog", "1");
  EXPECT_TRUE(eventually([&] { return contains(try_read_file(dir_ / "spool/hook.log").value_or(""), "/records"); }));
  make_store();
  EXPECT_THAT(await_phase("1", "end").gpus, SizeIs(1));
}

TEST_F(Hook, OnlyTheOwnerAndOperatorsCanReadARecord) {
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
  EXPECT_EXIT(read_as(4300), testing::ExitedWithCode(0), "1 read");
  EXPECT_EXIT(read_as(4243), testing::ExitedWithCode(0), "not permitted: only the owner of job 1");
}

TEST_F(Hook, RefusesBadUsage) {
  for (const Strings& arguments : std::vector<Strings>{{},
                                                       {"prolog", "--job", "../1", "--uid", "0"},
                                                       {"prolog", "--job", "1"},
                                                       {"prolog", "--jo", "1", "--uid", "0"},
                                                       {"step", "--job", "1", "--step", "0", "--since", "then"},
                                                       {"describe"},
                                                       {"follow", "--config"},
                                                       {"follow", "--config", dir_.write("empty.toml", "")}}) {
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.exit_code, 2) << quote_command(arguments);
    EXPECT_THAT(outcome.err, testing::StartsWith("shakedown-hook: "));
  }
}

}  // namespace
}  // namespace shakedown::hook
