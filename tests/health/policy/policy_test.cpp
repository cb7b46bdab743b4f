// The log lines here are made up, in the formats that the drivers use.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <map>

#include "core/json.hpp"
#include "health/policy/incidents.hpp"
#include "node/kernel_events.hpp"
#include "tests/support/support.hpp"

namespace shakedown::health {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using testing::StartsWith;

const std::string kGpu = "gpu 0000:3b:00";

std::string xid(int code, const std::string& words = "text", const std::string& bus = "3b") {
  return fmt::format("NVRM: Xid (PCI:0000:{}:00): {}, {}", bus, code, words);
}

std::string sxid(int code, const std::string& words) {
  return fmt::format("nvidia-nvswitch0: SXid (PCI:0000:a9:00.0): {}, {}, Link 3", code, words);
}

std::string nvlink5(int code, const std::string& severity, std::uint64_t info, std::uint64_t status) {
  return xid(code, fmt::format("UNIT {} XC0 i0 Link 03 ({:#010x} {:#010x} 0x0 0x0)", severity, info, status));
}

Policy policy_of(const std::string& text) { return parse_policy(TomlTable::parse(text, "site.toml")); }

KernelEvent event_of(const std::string& line) {
  return node::EventParser(node::EventScope::kAll).parse_line(line).value();
}

std::string action_of(const std::string& line, const analysis::EventRules& rules = analysis::EventRules::built_in()) {
  return std::string(to_string(rules.rule_for(event_of(line)).action));
}

// One node, and a clock that moves a second with each input.
struct Node {
  Policy policy = load_policy({});
  Incidents incidents;
  double now = 1000;
  node::EventParser parser{node::EventScope::kAll};

  bool see(Sighting sighting) {
    sighting.time_unix_s = ++now;
    return take_event(incidents, sighting, policy);
  }
  bool log(const std::string& line, const std::string& user = "") {
    const auto event = parser.parse_line(line);
    std::vector<JobOnPart> jobs;
    if (!user.empty()) jobs.push_back({"job-of-" + user, user});
    return event && see({.event = *event, .jobs = jobs});
  }
  bool nvml(int code) {
    return see(
        {.event = {.kind = "xid", .code = code, .pci = "0000:3b:00", .text = "NVML reported it"}, .from_nvml = true});
  }
  bool check(CheckResults results) {
    ++now;
    for (CheckResult& result : results) result.time_unix_s = now;
    return take_checks(incidents, results, policy);
  }
  [[nodiscard]] Needs needs() const { return needs_of(incidents); }
};

CheckResult passed(const std::string& check, const std::string& part = kGpu) { return {check, part, Status::kPass}; }

CheckResult failed(const std::string& check, Remedy remedy, bool soft = false, const std::string& part = kGpu) {
  return {.check = check, .part = part, .status = Status::kFail, .reason = "it failed", .remedy = remedy, .soft = soft};
}

std::vector<Strings> reference_rows(const std::string& name) {
  std::vector<Strings> rows;
  const auto samples = test::samples_dir();
  for (const std::string& line :
       split_lines(samples ? try_read_file(*samples / "../reference" / name).value_or("") : "")) {
    if (!line.starts_with("code")) rows.push_back(split(line, '\t'));
  }
  return rows;
}

TEST(Rules, GiveEachCodeItsAction) {
  const std::string registers = ", 0x0, 0x0, 0x0, 0x0, 0x0, 0x0)";
  const std::string changed = "GPU recovery action changed from ";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {xid(79), "reboot"},
      {xid(48), "reset_gpu"},
      {xid(64), "reset_gpu"},
      {xid(95), "reset_gpu"},
      {xid(13), "count"},
      {xid(31), "count"},
      {xid(45), "record"},
      {xid(9999), "check"},
      {xid(94, "pid=1, name=a, Contained: SM (0x1). RST: No, D-RST: No"), "restart_job"},
      {xid(94, "pid=1, name=RST: Yes, Contained: SM (0x1). RST: No, D-RST: No"), "restart_job"},
      {xid(94, "Contained: SM (0x1). RST: Yes, D-RST: No"), "reset_gpu"},
      {xid(94, "Contained: SM (0x1). RST: No, D-RST: Yes"), "reset_gpu"},
      {xid(154, changed + "0x2 (Node Reboot Required) to 0x0 (None)"), "record"},
      {xid(154, changed + "0x0 (None) to 0x1 (any label)"), "reset_gpu"},
      {xid(154, changed + "0x0 (None) to 0x2 (OS Reboot)"), "reboot"},
      {xid(154, "pid=1, name=a to 0x2, " + changed + "0x1 (Reset) to 0x0 (None)"), "record"},
      {xid(154, changed + "0x0 (None) to 0x9 (New)"), "check"},
      {xid(74, "NVLink: fatal error detected on link 2(0x40800001" + registers), "record"},
      {xid(74, "NVLink: fatal error detected on link 2(0x100002" + registers), "check"},
      {xid(74, "NVLink: fatal error detected on link 2(0x11" + registers), "reset_gpu"},
      {xid(74, "NVLink: fatal error detected on link 2(0x1, 0x0, 0x10000, 0x0)"), "reset_gpu"},
      {xid(74, "pid=1, name=(0x1,0x0,0x0), NVLink: fatal error detected on link 2"), "reset_gpu"},
      {nvlink5(149, "Fatal", 0x025001c6, 0), "reset_gpu"},
      {nvlink5(149, "Fatal", 0x026001c6, 0), "record"},
      {nvlink5(149, "Fatal", 0x02800011, 0), "record"},
      {nvlink5(145, "Nonfatal", 0x0409a0c2, 0x8), "record"},
      {nvlink5(145, "Nonfatal", 0x4, 0x141), "reset_gpu"},
      {nvlink5(145, "Fatal", 0x7f, 0x1), "reset_gpu"},
      {xid(145, "pid=1, name=a Fatal Link , UNIT Nonfatal XC0 i0 Link 03 (0x7f 0x1)"), "record"},
      {xid(145, "pid=1, name=: SXid (, Fatal, UNIT Nonfatal XC0 i0 Link 03 (0x7f 0x1)"), "record"},
      {xid(145, "pid=1, name=: SXid (, UNIT Fatal XC0 i0 Link 03 (0x7f 0x1)"), "reset_gpu"},
      {sxid(20034, "Fatal"), "reset_gpu"},
      {sxid(23001, "Fatal"), "reboot"},
      {sxid(22013, "Non-fatal"), "record"},
      {sxid(22013, "Fatal"), "reset_gpu"},
      {sxid(30001, "Fatal"), "reset_gpu"},
      {sxid(30001, "Non-fatal"), "record"},
      {sxid(30001, "Severity 1"), "check"},
  };
  for (const auto& [line, action] : cases) EXPECT_EQ(action_of(line), action) << line;
  for (int code = 1; code <= 176; ++code) {
    EXPECT_EQ(analysis::rule_for(event_of(xid(code))).key, fmt::format("xid.{}", code));
  }
  EXPECT_EQ(analysis::rule_for(event_of(xid(94))).cause, analysis::Cause::kHardware);
  EXPECT_EQ(analysis::rule_for(event_of(xid(31))).cause, analysis::Cause::kJob);
}

TEST(Rules, AgreeWithNvidiasTables) {
  if (reference_rows("xid-facts.tsv").empty()) GTEST_SKIP() << "the tables are not beside the checkout";
  const std::map<std::string, Strings> allowed = {
      {"RESET_GPU", {"reset_gpu"}},      {"RESTART_BM", {"reboot"}},
      {"IGNORE", {"record", "check"}},   {"RESTART_APP", {"restart_job", "count"}},
      {"XID_154_EVAL", {"restart_job"}}, {"fatal", {"reset_gpu"}},
      {"always_fatal", {"reboot"}},      {"non_fatal", {"record", "check"}}};
  const auto expect = [&](const std::string& line, const std::string& bucket) {
    if (!allowed.contains(bucket)) return;
    EXPECT_THAT(allowed.at(bucket), testing::Contains(action_of(line))) << line;
  };
  for (const Strings& row : reference_rows("xid-facts.tsv")) expect(xid(std::stoi(row[0])), row[2]);
  for (const Strings& row : reference_rows("sxid-facts.tsv")) expect(sxid(std::stoi(row[0]), "x"), row[2]);
  for (const Strings& row : reference_rows("xid-nvlink5-facts.tsv")) {
    for (const std::string& pattern : {row[2], row[3]}) {
      for (const char* any : {"0", "1"}) {
        // The wrong word, so that only the decoding can give the right answer.
        expect(nvlink5(std::stoi(row[0]), row[5] == "RESET_GPU" ? "Nonfatal" : "Fatal",
                       std::stoul(replace_all(pattern, "-", any), nullptr, 2), std::stoul(row[4], nullptr, 16)),
               row[5]);
      }
    }
  }
}

TEST(PolicyFile, ChangesOnlyWhatItNames) {
  const Policy policy = policy_of(R"(
    count.users = 5
    [xid]
    unknown = "record"
    79 = { action = "replace" }
    200 = "reboot"
    149 = { action = "record", link_down.2 = "reboot" }
    [sxid]
    22013 = "record"
    [pcie_aer]
    severe = "reboot")");
  EXPECT_EQ(policy.count_users, 5);
  EXPECT_EQ(policy.soft_failures, 3);
  EXPECT_EQ(action_of(xid(201), policy.rules), "record");
  EXPECT_EQ(action_of(xid(200), policy.rules), "reboot");
  EXPECT_EQ(action_of(xid(79), policy.rules), "replace");
  EXPECT_TRUE(policy.rules.find("xid.79")->fatal);
  EXPECT_EQ(action_of(xid(48), policy.rules), "reset_gpu");
  EXPECT_EQ(action_of(nvlink5(149, "Fatal", 0x025001c6, 0), policy.rules), "record");
  EXPECT_EQ(action_of(nvlink5(149, "Fatal", 0x002001c6, 0), policy.rules), "reboot");
  EXPECT_EQ(action_of(sxid(22013, "Fatal"), policy.rules), "record");
  EXPECT_EQ(action_of(xid(79)), "reboot");
}

TEST(PolicyFile, MayBeACopyOfTheBuiltInOne) {
  const Policy copy = load_policy(test::source_dir() / "etc/policy.toml");
  for (const analysis::Rule& rule : analysis::EventRules::built_in().rules_under("")) {
    const analysis::Rule& same = *copy.rules.find(rule.key);
    EXPECT_EQ(std::tie(same.action, same.fatal, same.fault), std::tie(rule.action, rule.fatal, rule.fault)) << rule.key;
  }
}

TEST(PolicyFile, IsRefusedWithItsLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"[xid]\n79 = \"rebot\"", "did you mean 'reboot'"},
      {"[xid]\n79 = 3", "must be text"},
      {"[xid]\n079 = \"reboot\"", "not a code"},
      {"[xid.79]\nacton = \"reboot\"", "did you mean 'action'"},
      {"[xid]\n13 = { action = \"record\", fatal = true }", "needs an action that drains"},
      {"[xid]\n79 = { fault = \"Off bus\" }", "small letters"},
      {"[nvme]\ntimeouts = \"check\"", "did you mean 'timeout'"},
      {"\n[xids]", "did you mean 'xid'"},
      {"[count]\nusers = 0", "from 1 to"},
      {"[count]\nwindow = \"soon\"", "window"},
      {"[check]\nmount = \"count\"", "cannot be 'count'"},
      {"[xid]\n79 = reboot", ""},
  };
  for (const auto& mistake : cases) {
    EXPECT_THAT(test::error_from([&] { policy_of(mistake.first); }),
                testing::AllOf(StartsWith("site.toml:2:"), HasSubstr(mistake.second)));
  }
}

TEST(PolicyFile, OverridesACheck) {
  Node node{.policy = policy_of("[check]\nheat = \"record\"\nlink = { action = \"reboot\", soft = false }")};
  node.check({failed("heat", Remedy::kReplace)});
  EXPECT_FALSE(node.needs().drain());
  node.check({failed("link", Remedy::kWait, true)});
  EXPECT_EQ(node.needs().remedy, Remedy::kReboot);
}

TEST(Incidents, AFatalXidDrainsAtOnceAndLatches) {
  Node node;
  EXPECT_TRUE(node.log(xid(79, "pid=1, name=secret, GPU has fallen off the bus."), "ann"));
  EXPECT_EQ(node.needs().reason, "gpu-off-bus gpu 0000:3b:00: Xid 79, the GPU fell off the bus");
  EXPECT_TRUE(node.needs().fatal);
  node.log("NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.");
  node.check({failed("gpu-off-bus", Remedy::kReboot)});
  for (int round = 0; round < 5; ++round) node.check({passed("gpu-off-bus")});
  ASSERT_THAT(node.needs().open, SizeIs(1));
  EXPECT_THAT(node.incidents.list[0].jobs, ElementsAre("job-of-ann"));
  EXPECT_EQ(Json(node.incidents).get<Incidents>(), node.incidents);
  EXPECT_EQ(close_repaired(node.incidents, node.now, node.now, "rebooted"), 1);
  EXPECT_EQ(node.needs(), Needs());
}

TEST(Incidents, AContainedErrorCostsOnlyItsJob) {
  Node node;
  node.log(xid(94, "Contained: SM (0x1). RST: No, D-RST: No"), "ann");
  node.nvml(94);
  EXPECT_EQ(node.needs(), Needs());
  node.log(xid(95));
  EXPECT_EQ(node.needs().remedy, Remedy::kResetGpu);
  EXPECT_THAT(node.needs().gpus_to_reset, ElementsAre("0000:3b:00"));
}

TEST(Incidents, NoUsersBugDrainsANode) {
  Node node;
  for (int crash = 0; crash < 200; ++crash) {
    for (const int code : {13, 31, 43, 45, 109}) node.log(xid(code), "ann");
    node.check({passed("diag"), failed("leftover", Remedy::kWait, true), passed("other")});
    node.check({passed("leftover")});
    ASSERT_FALSE(node.needs().drain());
  }
  node.now += 120;
  node.log(xid(109));
  EXPECT_TRUE(node.needs().drain());
}

TEST(Incidents, ProgramFaultsCountByUserAndThenNeedAFailedCheck) {
  Node node;
  node.log(xid(13), "old");
  node.now += 25 * 3600;
  for (const char* user : {"ann", "ann", "bob"}) node.log(xid(31), user);
  node.log(xid(31, "text", "4c"), "cy");
  EXPECT_EQ(node.needs(), Needs());
  node.log(xid(13), "cy");
  EXPECT_THAT(node.needs().gpus_to_check, ElementsAre("0000:3b:00"));
  EXPECT_FALSE(node.needs().drain());

  node.check({{"diag", kGpu, Status::kError}, failed("diag", Remedy::kResetGpu, true, "gpu 0000:4c:00")});
  EXPECT_TRUE(node.needs().awaiting_confirmation);
  Node healthy = node;
  healthy.check({passed("diag")});
  healthy.log(xid(13), "cy");
  EXPECT_EQ(healthy.needs(), Needs());
  node.check({failed("diag", Remedy::kResetGpu, true)});
  EXPECT_THAT(node.needs().reason, StartsWith("diag gpu 0000:3b:00"));
}

TEST(Incidents, OneFaultOnASharedGpuIsNotThreeUsers) {
  Node node;
  node.see({.event = event_of(xid(13)), .jobs = {{"1", "ann"}, {"2", "bob"}, {"3", "cy"}}});
  EXPECT_EQ(node.needs(), Needs());
}

TEST(Incidents, ACheckersErrorIsNeitherAFaultNorAPass) {
  Node node;
  const CheckResult error = {.check = "mount", .status = Status::kError, .remedy = Remedy::kReboot};
  for (int round = 0; round < 10; ++round) node.check({error});
  EXPECT_EQ(node.needs(), Needs());
  node.check({failed("mount", Remedy::kWait, false, "mount /a")});
  node.check({error});
  node.check({passed("mount", "mount /b")});
  EXPECT_TRUE(node.needs().drain());
  node.check({passed("mount", "mount /a")});
  EXPECT_FALSE(node.needs().drain());
}

TEST(Incidents, TheStrongerRemedyWinsAndAQuarantineWaitsForAPerson) {
  Node node;
  node.log(xid(62));
  node.check({failed("thermal-paste", Remedy::kReplace)});
  node.log(xid(79, "text", "4c"));
  EXPECT_EQ(node.needs().remedy, Remedy::kReplace);
  EXPECT_EQ(node.needs().reason, "thermal-paste gpu 0000:3b:00: it failed (and 1 more)");
  node.check({failed("silent-corruption", Remedy::kQuarantine)});
  node.check({passed("silent-corruption")});
  close_repaired(node.incidents, node.now, node.now, "replaced");
  EXPECT_EQ(node.needs().remedy, Remedy::kQuarantine);
  EXPECT_EQ(release(node.incidents, node.now, "released"), 1);
  EXPECT_FALSE(node.needs().drain());
}

TEST(Incidents, EventsFromBeforeTheFirstStartNeedLiveConfirmation) {
  Node node;
  node.see({.event = event_of(xid(79)), .before_first_start = true});
  EXPECT_FALSE(node.needs().drain());
  EXPECT_TRUE(node.needs().awaiting_confirmation);
  Node settled = node;
  settled.check({passed("gpu-off-bus")});
  EXPECT_EQ(settled.needs(), Needs());
  settled.log(xid(95));
  EXPECT_EQ(settled.needs().remedy, Remedy::kResetGpu);
  node.check({failed("gpu-recovery-action", Remedy::kResetGpu)});
  EXPECT_EQ(node.needs().remedy, Remedy::kReboot);
}

TEST(Incidents, AnInjectedEventDrainsButNeverLeadsToAReplacement) {
  Node node{.policy = policy_of("xid.48 = \"replace\"")};
  node.log("12,1,1,-;" + xid(48));
  EXPECT_THAT(node.needs().reason, StartsWith("injected fatal-memory-error"));
  EXPECT_EQ(node.needs().remedy, Remedy::kReboot);
  node.check({failed("mount", Remedy::kWait, false, "mount /a")});
  EXPECT_FALSE(node.needs().injected);
  EXPECT_FALSE(node.needs().may_replace);
  node.log(xid(48));
  EXPECT_TRUE(node.needs().may_replace);
}

TEST(Incidents, TheSameFaultFromNvmlAndTheLogIsOne) {
  Node node;
  EXPECT_TRUE(node.nvml(48));
  EXPECT_FALSE(node.log(xid(48)));
  ASSERT_THAT(node.incidents.list, SizeIs(1));
  ASSERT_THAT(node.incidents.list[0].symptoms, SizeIs(1));
  EXPECT_EQ(node.incidents.list[0].symptoms[0].count(), 1);
  EXPECT_EQ(node.incidents.list[0].symptoms[0].text, xid(48));
  Node without_text;
  for (const int code : {74, 149, 154}) without_text.nvml(code);
  EXPECT_FALSE(without_text.needs().drain());
  EXPECT_TRUE(without_text.needs().awaiting_confirmation);
}

TEST(Incidents, ASoftLockupDrainsOnlyWhenItLasts) {
  Node node;
  const std::string line = "watchdog: BUG: soft lockup - CPU#7 stuck for 23s! [a:1]";
  node.log("INFO: task a:1 blocked for more than 120 seconds.");
  for (int pause = 0; pause < 4; ++pause, node.now += 200) {
    for (int cpu = 0; cpu < 64; ++cpu) node.log(line);
  }
  EXPECT_FALSE(node.needs().drain());
  for (int repeat = 0; repeat < 13; ++repeat, node.now += 27) node.log(line);
  EXPECT_EQ(node.needs().remedy, Remedy::kReboot);
}

TEST(Incidents, StayBoundedThroughAnyFlood) {
  Node node;
  const Sighting sighting = {.event = event_of(xid(45)), .jobs = {{"1", "ann"}}};
  int news = 0;
  for (int count = 0; count < 1'000'000; ++count) news += take_event(node.incidents, sighting, node.policy) ? 1 : 0;
  EXPECT_EQ(news, 1);
  EXPECT_EQ(node.incidents.list.at(0).symptoms.at(0).count(), 1'000'000);
  EXPECT_LT(dump_json(node.incidents).size(), 1024);
  for (int count = 0; count < 5000; ++count) {
    node.log(xid(count % 2 == 0 ? 95 : 200 + count, "text", fmt::format("{:02x}", count % 251)), std::to_string(count));
  }
  node.log(xid(79, "text", "ff"));
  EXPECT_LE(node.incidents.list.size(), 56);
  EXPECT_LT(dump_json(node.incidents).size(), 1 << 20);
  EXPECT_EQ(node.needs().remedy, Remedy::kReboot);
}

TEST(OperatorReport, 03_ASoftCheckNeedsRepeatsToDrainAndToReturn) {
  Node node;
  const CheckResult failure = failed("process", Remedy::kWait, true, "");
  for (int round = 0; round < 20; ++round) {
    node.check(round % 3 == 2 ? CheckResults{passed("process", "")} : CheckResults{failure, failure});
    ASSERT_FALSE(node.needs().drain());
  }
  node.check({failure});
  for (int round = 0; round < 20; ++round) {
    node.check({round % 3 == 2 ? failure : passed("process", "")});
    ASSERT_TRUE(node.needs().drain());
  }
  node.check({passed("process", "")});
  EXPECT_FALSE(node.needs().drain());
}

TEST(OperatorReport, 09_ASecondXidWithTheSameCodeIsSeen) {
  Node node;
  node.log(xid(31), "ann");
  EXPECT_TRUE(node.log(xid(31), "bob"));
  EXPECT_EQ(node.incidents.list.at(0).symptoms.at(0).count(), 2);
  EXPECT_THAT(node.incidents.list[0].jobs, SizeIs(2));
  node.now += 3600;
  EXPECT_TRUE(node.log(xid(31), "bob"));
  EXPECT_THAT(node.incidents.list, SizeIs(2));
}

TEST(OperatorReport, 10_TheCauseIsNotHiddenByTheCleanUp) {
  Node node;
  for (const int code : {45, 62, 45, 45}) node.log(xid(code));
  EXPECT_THAT(node.incidents.list, SizeIs(1));
  EXPECT_THAT(node.needs().reason, HasSubstr("Xid 62"));
  EXPECT_EQ(node.needs().remedy, Remedy::kResetGpu);
}

TEST(OperatorReport, 13_AGpuOffTheBusWithNoXidIsNamedAndDrained) {
  Node node;
  node.log("[ 1.0] NVRM: The NVIDIA GPU 0000:b3:00.0");
  node.log("       NVRM: (PCI ID: 10de:26b5) installed in this system has");
  node.log("       NVRM: fallen off the bus and is not responding to commands.");
  EXPECT_THAT(node.needs().reason, StartsWith("gpu-off-bus gpu 0000:b3:00"));
}

TEST(OperatorReport, 15_ARepeatingFirmwareTimeoutIsOneIncidentAndBlamesNoProcess) {
  Node node;
  const std::string line = xid(119, "pid=7, name=nvidia-smi, Timeout waiting for RPC from GSP!");
  for (int repeat = 0; repeat < 100; ++repeat, node.now += 45) node.log(line);
  ASSERT_THAT(node.incidents.list, SizeIs(1));
  EXPECT_THAT(node.needs().reason, testing::Not(HasSubstr("nvidia-smi")));
  EXPECT_THAT(node.incidents.list[0].jobs, IsEmpty());
  EXPECT_EQ(node.needs().remedy, Remedy::kResetGpu);
  // It outlasts the reset, so the guard goes on to a reboot.
  const double reset_unix_s = node.now;
  node.log(line);
  EXPECT_EQ(close_repaired(node.incidents, reset_unix_s, node.now, "reset"), 0);
  EXPECT_EQ(close_repaired(node.incidents, node.now, node.now, "rebooted"), 1);
}

TEST(OperatorReport, 16_OnlyTheNodeWhoseProbeStallsIsDrained) {
  std::vector<Node> rack(18);
  for (Node& node : rack) {
    for (int count = 0; count < 1200; ++count) node.log(xid(45, "pid=1, name=python, Ch 00000001"), "ann");
  }
  rack[3].check({failed("gpu-driver-unresponsive", Remedy::kReboot, false, "")});
  for (const Node& node : rack) EXPECT_EQ(node.needs().drain(), &node == &rack[3]);
}

TEST(OperatorReport, 17_AnNvlinkFaultAcrossGpusIsOneIncidentWithEachGpusCause) {
  Node node;
  node.log(xid(45, "pid=1, name=a, Ch 00000001 caused by previous Xid 149", "dc"));
  for (const char* peer : {"ed", "ba", "ed"}) node.log(xid(45, "pid=2, name=a, Ch 2 caused by previous Xid 145", peer));
  EXPECT_THAT(node.needs().gpus_to_check, SizeIs(3));
  node.check({failed("nvlink-fault", Remedy::kResetGpu, true, "gpu 0000:dc:00")});
  ASSERT_THAT(node.incidents.list, SizeIs(1));
  Strings causes;
  for (const Symptom& symptom : node.incidents.list[0].symptoms) causes.push_back(symptom.part + " " + symptom.name);
  EXPECT_THAT(causes, ElementsAre("gpu 0000:dc:00 Xid 45 after Xid 149", "gpu 0000:ed:00 Xid 45 after Xid 145",
                                  "gpu 0000:ba:00 Xid 45 after Xid 145", "gpu 0000:dc:00 nvlink-fault"));
  EXPECT_THAT(node.needs().faults, ElementsAre("nvlink-fault"));
  EXPECT_THAT(node.needs().gpus_to_reset, IsEmpty());
}

TEST(OperatorReport, 21_PollingABoardsOwnNicIsNoEvent) {
  Node node;
  EXPECT_FALSE(
      node.log("mlx5_core 0000:d2:00.0: mlx5_cmd_out_err:838:(pid 14): ACCESS_REG(0x805) op_mod(0x1) failed, "
               "status bad operation(0x2), syndrome (0x9a6171), err(-22)"));
  EXPECT_EQ(node.incidents, Incidents());
}

}  // namespace
}  // namespace shakedown::health
