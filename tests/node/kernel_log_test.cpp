#include "node/kernel_log.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include <array>

#include "core/json.hpp"
#include "node/job_events.hpp"
#include "tests/support/support.hpp"

namespace shakedown::node {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string brief(const KernelEvent& event) {
  return fmt::format("{} {} {} {}{}", event.kind, event.code.value_or(0), event.pci, event.pid.value_or(0),
                     event.injected ? " injected" : "");
}

Strings events_in(const std::string& text) {
  EventParser parser;
  Strings events;
  for (const std::string& line : split_lines(text)) {
    if (const auto event = parser.parse_line(line)) events.push_back(brief(*event));
  }
  return events;
}

std::vector<int> codes(const LogBatch& batch) {
  std::vector<int> found;
  for (const LoggedEvent& logged : batch.events) found.push_back(logged.event.code.value_or(0));
  return found;
}

std::string xid(int code) { return fmt::format("NVRM: Xid (PCI:0000:3b:00): {}, text\n", code); }

void append(const Path& file, const std::string& text) { write_all(open_file(file, O_WRONLY | O_APPEND), text, file); }

TEST(EventParser, AgreesWithTheSamples) {
  const Path samples = test::samples_dir().value_or("") / "kernel-lines.jsonl";
  if (!test::samples_dir()) GTEST_SKIP() << "the samples are not beside the checkout";
  for (const std::string& line : split_lines(read_file(samples))) {
    const Json sample = Json::parse(line);
    Strings expected;
    for (const Json& each : sample["expect"]) {
      if (each["kind"] == "xid" || each["kind"] == "sxid" || each["kind"] == "gpu_lost") {
        expected.push_back(brief(each.get<KernelEvent>()));
      }
    }
    Strings found = events_in(sample["text"]);
    found.erase(std::unique(found.begin(), found.end()), found.end());
    EXPECT_EQ(found, expected) << sample["id"];
  }
}

TEST(EventParser, ReadsEachSpellingOfALine) {
  for (const char* prefix :
       {"", "[  12.500000] ", "[   1.2][ T123] ", "[Fri Aug 30 11:43:14 2024] ", "4,7,100,-;",
        "kernel: ", "Dec  9 12:34:44 n1 kernel: [ 75.08] ", "2026-01-02T03:04:05+00:00 n1 kernel: ", "n1: [ 1.5] "}) {
    EXPECT_THAT(events_in(fmt::format("{}NVRM: Xid (PCI:0018:3B:00 GPU-I:05 GPU-CI:01): 94, pid=12, name=a", prefix)),
                ElementsAre("xid 94 0018:3b:00 12"))
        << prefix;
  }
}

TEST(EventParser, FindsLostGpus) {
  EXPECT_THAT(events_in("NVRM: GPU 0000:02:00.0: GPU has fallen off the bus.\n"
                        "NVRM: GPU at 0000:03:00.0 has fallen off the bus.\n"
                        "NVRM: GPU 0000:04:00.0: RmInitAdapter failed! (0x1:0x2:3)\n"
                        "4,1,1,-;NVRM: The NVIDIA GPU 0000:05:00.0\\x0aNVRM: has\\x0aNVRM: fallen off the bus and\n"
                        "NVRM: The NVIDIA GPU 0000:06:00.0\nNVRM: installed in this system is not supported\n"),
              ElementsAre("gpu_lost 0 0000:02:00 0", "gpu_lost 0 0000:03:00 0", "gpu_lost 0 0000:04:00 0",
                          "gpu_lost 0 0000:05:00 0"));
}

TEST(EventParser, CountsAnSxidAndItsDetailsOnce) {
  EXPECT_THAT(events_in("nvidia-nvswitch3: SXid (PCI:0000:a9:00.0): 20034, Fatal, Link 3\n"
                        "nvidia-nvswitch3: SXid (PCI:0000:a9:00.0): 20034, Severity 1 Engine instance 3\n"
                        "nvidia-nvswitch3: SXid (PCI:0000:a9:00.0): 20034, Data {0x0}\n"),
              ElementsAre("sxid 20034 0000:a9:00 0"));
}

TEST(EventParser, IgnoresTextThatUsersCanSteer) {
  EXPECT_THAT(events_in("6,9,1,-;NVRM: Xid (): 8[4242]: segfault at 0"), IsEmpty());
  for (const char* prefix :
       {"audit: type=1400 name=", "6,9,1,-;app[7]: segfault in ", "6,9,1,-;app\\x0a",
        "6,9,1,-;kernel: ", "6,9,1,-;[1.0] ", "Dec  9 12:34:44 n1 alice: kernel: ", "Dec  9 12:34:44 n1 alice: [1.0] ",
        "[ 1.0] app kernel: ", "app: ", "Dec  9 12:34:44 n1 kernel: app kernel: "}) {
    EXPECT_THAT(events_in(prefix + xid(79)), IsEmpty()) << prefix;
    EXPECT_THAT(events_in(prefix + std::string("NVRM: GPU 0000:02:00.0: GPU has fallen off the bus.")), IsEmpty());
  }
  EXPECT_THAT(events_in("NVRM: Xid (PCI:0000:3b:00): 13, pid='<unknown>', name=x, pid=5 ): 79, fallen off the bus"),
              ElementsAre("xid 13 0000:3b:00 0"));
  EXPECT_THAT(events_in("NVRM: Xid (PCI:0000:3b:00): 99999999999999999999, x\nNVRM: Xid (\nNVRM: GPU "), IsEmpty());
}

TEST(EventParser, MarksWritesFromUserSpace) {
  EXPECT_THAT(events_in("12,385,13404993,-;" + xid(79)), ElementsAre("xid 79 0000:3b:00 0 injected"));
}

// A packet socket gives one record a read, as /dev/kmsg does.
TEST(KernelLog, FollowsSequenceNumbersAndNoticesAnOverrun) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends.data()), 0);
  FileDescriptor kernel(ends[0]);
  KernelLog log(FileDescriptor{ends[1]}, {.stream = "boot", .next = 11});
  const auto emit = [&](int sequence, int code) {
    write_all(kernel, fmt::format("4,{},5,-;{} SUBSYSTEM=pci\n", sequence, xid(code)), "kmsg");
  };
  emit(10, 13);
  emit(11, 31);
  LogBatch batch = log.read();
  ASSERT_THAT(codes(batch), ElementsAre(31));
  EXPECT_EQ(batch.events[0].event.text + "\n", xid(31));
  EXPECT_EQ(batch.gap, "");
  emit(20, 79);
  batch = log.read();
  EXPECT_THAT(codes(batch), ElementsAre(79));
  EXPECT_THAT(batch.gap, HasSubstr("overran"));
  EXPECT_EQ(log.position().next, 21);
}

TEST(KernelLog, FollowsAPlainFileByWholeLines) {
  const test::TempDir dir;
  const Path file = dir.write("kmsg", xid(13));
  KernelLog log(file, KernelLog::end_of(file));
  append(file, xid(31) + "NVRM: Xid (PCI:0000:3b:00): 7");
  EXPECT_THAT(codes(log.read()), ElementsAre(31));
  append(file, "9, text\n");
  EXPECT_THAT(codes(KernelLog(file, log.position()).read()), ElementsAre(79));
}

TEST(KernelLog, NoticesAReplacedFile) {
  const test::TempDir dir;
  const Path file = dir.write("kmsg", xid(13));
  KernelLog log(file, KernelLog::end_of(file));
  dir.write("kmsg", xid(31) + xid(79));
  const LogBatch batch = log.read();
  EXPECT_THAT(codes(batch), ElementsAre(31, 79));
  EXPECT_THAT(batch.gap, HasSubstr("replaced"));
}

TEST(KernelLog, PassesOverAnEndlessLine) {
  const test::TempDir dir;
  const Path file = dir.write("kmsg", "");
  KernelLog log(file, KernelLog::end_of(file));
  append(file, std::string(std::size_t{1} << 20, 'x') + xid(13) + xid(79));
  EXPECT_TRUE(log.read().more);
  EXPECT_THAT(codes(log.read()), ElementsAre(79));
}

TEST(KernelLog, NeverTakesAnUnreadableLogForACleanOne) {
  const test::TempDir dir;
  EXPECT_THAT(test::error_from([&] { KernelLog::end_of(dir / "absent"); }), HasSubstr("No such file"));
  EXPECT_THAT(test::error_from([&] { KernelLog::end_of(dir.path()); }), HasSubstr("neither a device nor a plain file"));
  EXPECT_THAT(test::error_from([] { KernelLog::end_of("/dev/null"); }), HasSubstr("does not give kernel records"));
  EXPECT_THAT(test::error_from([] { KernelLog("/dev/null", {.stream = "another boot"}); }), HasSubstr("rebooted"));
}

TEST(JobEvents, KeepsAnEventUnlessItIsSurelyAnothersGpu) {
  const KernelEvent other{.kind = "xid", .code = 79, .pci = "0000:2a:00"};
  const JobRecord job{.gpus = {{.pci = "0000:18:00"}}};
  EXPECT_FALSE(concerns(job, other));
  EXPECT_TRUE(concerns(job, {.kind = "xid", .pci = "0000:18:00"}));
  EXPECT_TRUE(concerns(job, {.kind = "sxid", .pci = "0000:a9:00"}));
  EXPECT_TRUE(concerns(job, {.kind = "gpu_lost"}));
  EXPECT_TRUE(concerns({}, other));
  EXPECT_TRUE(concerns({.gpus = job.gpus, .gpus_unknown = "one is lost"}, other));
}

TEST(JobEvents, AFloodHidesNoOtherFault) {
  JobRecord job;
  for (int count = 0; count < 5000; ++count) credit_event(job, {.kind = "xid", .code = 45});
  EXPECT_TRUE(credit_event(job, {.kind = "xid", .code = 79}));
  EXPECT_EQ(job.events.size(), 33);
  EXPECT_EQ(job.events_omitted, 5000 - 32);
}

}  // namespace
}  // namespace shakedown::node
