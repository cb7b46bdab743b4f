// The log lines here are made up, in the formats that the kernel and its readers use.
#include "node/kernel_scan.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <set>

#include "analysis/kernel_signatures.hpp"
#include "analysis/xids.hpp"
#include "node/kernel_events.hpp"
#include "tests/support/support.hpp"

namespace shakedown::node {
namespace {

using std::literals::string_literals::operator""s;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string kXid = "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.";

struct Scan {
  explicit Scan(const std::string& log) {
    const test::TempDir dir;
    const Path file = dir / "log";
    write_all(open_file(file, O_WRONLY | O_CREAT), log, file);
    totals = scan_log(open_file(file, O_RDONLY), "log", [&](const FoundEvent& found) {
      events.push_back(fmt::format("{}|{}{}", analysis::rule_for(found.event).key, analysis::event_part(found.event),
                                   found.event.injected ? "|injected" : ""));
      places.push_back(fmt::format("{}|{}|{}", found.line, found.node, found.time));
    });
  }

  Strings events;
  Strings places;
  ScanTotals totals;
};

struct Case {
  std::string line;
  std::string expected;
};

std::vector<Case> amd_faults() {
  const std::string amd = "amdgpu 0000:68:00.0: ";
  const std::string on_amd = "|gpu 0000:68:00";
  return {
      {amd + "amdgpu: {2}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!",
       "amdgpu.uncorrectable" + on_amd},
      {amd + "amdgpu: socket: 1, die: 0, 2 new uncorrectable hardware errors detected in umc block",
       "amdgpu.uncorrectable" + on_amd},
      {amd + "1 correctable hardware errors detected in gfx block, no user action is needed",
       "amdgpu.corrected" + on_amd},
      {amd + "{1}[Hardware Error]: Accelerator Check Architecture events logged", "amdgpu.corrected" + on_amd},
      {amd + "amdgpu: [gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:8)", "amdgpu.page_fault" + on_amd},
      {amd + "amdgpu: ring comp_1.0.0 timeout, signaled seq=1, emitted seq=3", "amdgpu.ring_timeout" + on_amd},
      {"[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring sdma0 timeout, signaled seq=1", "amdgpu.ring_timeout|"},
      {amd + "GPU reset begin!. Source:  1", "amdgpu.reset" + on_amd},
      {amd + "amdgpu: GPU Recovery Failed: -110", "amdgpu.reset_failed" + on_amd},
      {amd + "amdgpu: ASIC reset failed with error, -62 for drm dev", "amdgpu.reset_failed" + on_amd},
      {amd + "amdgpu: GPU reset end with ret = -22", "amdgpu.reset_failed" + on_amd},
      {amd + "amdgpu: device lost from bus!", "amdgpu.off_bus" + on_amd},
  };
}

std::vector<Case> other_faults() {
  const std::string nic = "mlx5_core 0000:61:00.1: ";
  const std::string port = "pcieport 0000:00:02.0: ";
  const std::string on_nic = "|nic 0000:61:00";
  const std::string on_port = "|pcie 0000:00:02";
  return {
      {nic + "wait_func:1:(pid 2): DESTROY_CQ(0x401) timeout. Will cause a leak of a command",
       "nic.command_timeout" + on_nic},
      {nic + "wait_func_x:1:(pid 2): cmd[3]: DESTROY_CQ(0x401) No done completion", "nic.command_timeout" + on_nic},
      {nic + "poll_health:8:(pid 0): device's health compromised - reached miss count", "nic.firmware" + on_nic},
      {nic + "print_health_info:4:(pid 0): Health issue observed, firmware internal error", "nic.firmware" + on_nic},
      {nic + "poll_health:8:(pid 0): Fatal error 1 detected", "nic.firmware" + on_nic},
      {nic + "print_health_info:4:(pid 0): synd 0x1: firmware internal error", "nic.firmware" + on_nic},
      {nic + "print_health_info:4:(pid 0): synd 0x8: unrecoverable hardware error", "nic.firmware" + on_nic},
      {nic + "mlx5_health_try_recover:3:(pid 9): health recovery failed", "nic.firmware" + on_nic},
      {nic + "temp_warn:1:(pid 0): High temperature on sensors with bit set 0 1", "nic.hot" + on_nic},
      {nic + "Port module event[error]: module 0, Cable error, Bus stuck", "nic.module" + on_nic},
      {nic + "mlx5_pcie_event:2:(pid 7): Detected insufficient power on the PCIe slot (27W).", "nic.power" + on_nic},
      {"mlx5_core 0000:61:00.1 ens1: TX timeout detected", "nic.transmit_timeout" + on_nic},
      {"NETDEV WATCHDOG: eth0 (mlx5_core): transmit queue 4 timed out", "nic.transmit_timeout|"},
      {"ice 0000:61:00.1 eth0: NETDEV WATCHDOG: CPU: 3: transmit queue 4 timed out 5 ms",
       "nic.transmit_timeout" + on_nic},
      {"nvidia 0000:00:02.0: AER: PCIe Bus Error: severity=Corrected, type=Physical Layer",
       "pcie_aer.corrected" + on_port},
      {port + "PCIe Bus Error: severity=Uncorrectable (Non-Fatal), type=Transaction Layer",
       "pcie_aer.nonfatal" + on_port},
      {port + "PCIe Bus Error: severity=Uncorrected (Fatal), type=Inaccessible", "pcie_aer.severe" + on_port},
      {port + "AER: Corrected error received: id=00e0", "pcie_aer.corrected" + on_port},
      {port + "AER: Multiple Correctable error message received from 0000:01:00.0", "pcie_aer.corrected" + on_port},
      {port + "AER: Uncorrected (Non-Fatal) error received: 0000:01:00.0", "pcie_aer.nonfatal" + on_port},
      {port + "AER: Uncorrectable (Fatal) error message received from 0000:01:00.0", "pcie_aer.severe" + on_port},
      {port + "DPC: containment event, status:0x1f01 source:0x0000", "pcie_aer.severe" + on_port},
      {port + "AER: device recovery failed", "pcie_aer.severe" + on_port},
      {port + "AER: aer_status: 0x00000001, aer_mask: 0x00000000", "pcie_aer.reported" + on_port},
      {"nvme nvme12: I/O tag 5 (1005) opcode 0x2 (I/O Cmd) QID 2 timeout, reset controller", "nvme.reset|drive nvme12"},
      {"nvme nvme1: I/O 8 QID 0 timeout, disable controller", "nvme.dead|drive nvme1"},
      {"nvme nvme1: I/O 832 (Read) QID 1 timeout, aborting", "nvme.timeout|drive nvme1"},
      {"nvme nvme1: I/O 897 QID 2 timeout, completion polled", "nvme.timeout|drive nvme1"},
      {"nvme nvme1: controller is down; will reset: CSTS=0x3", "nvme.reset|drive nvme1"},
      {"nvme nvme1: Device not ready; aborting reset, CSTS=0x1", "nvme.dead|drive nvme1"},
      {"nvme nvme1: Removing after probe failure status: -19", "nvme.dead|drive nvme1"},
      {"nvme nvme1: Disabling device after reset failure: -19", "nvme.dead|drive nvme1"},
      {"blk_update_request: I/O error, dev nvme3n1, sector 8 op 0x0:(READ)", "nvme.io_error|drive nvme3"},
      {"critical medium error, dev nvme3n1, sector 8 op 0x0:(READ)", "nvme.io_error|drive nvme3"},
      {"EDAC MC12: 31 CE memory read error on DIMM_A1 (channel:0)", "memory.corrected|"},
      {"EDAC MC0: 1 UE on mc#0csrow#2channel#0 (csrow:2)", "memory.uncorrected|"},
      {"mce: Uncorrected hardware memory error in user-access at 3f1000", "memory.uncorrected|"},
      {"Memory failure: 0x3f1: recovery action for dirty LRU page: Recovered", "memory.poisoned|"},
      {"MCE: Killing app:77 due to hardware memory corruption fault at 7f00", "memory.poisoned|"},
      {"mce: [Hardware Error]: Machine check events logged", "memory.machine_check|"},
      {"mce: [Hardware Error]: CPU 3: Machine Check: 0 Bank 5: bea0000000000108", "memory.machine_check|"},
      {"EDAC skx MC3: HANDLING MCE MEMORY ERROR", "memory.machine_check|"},
      {"{35}[Hardware Error]:   section_type: memory error", "memory.machine_check|"},
      {"NMI watchdog: BUG: soft lockup - CPU#7 stuck for 22s! [hard LOCKUP:25]", "lockup.soft|"},
      {"watchdog: CPU3: Watchdog detected hard LOCKUP on cpu 3", "lockup.hard|"},
      {"rcu: INFO: rcu_sched self-detected stall on CPU", "lockup.rcu_stall|"},
      {"INFO: task python3:41 blocked for more than 120 seconds.", "lockup.hung_task|"},
      {"nfs: server store1 not responding, timed out", "filesystem.unreachable|"},
      {"Lustre: fs-OST0-osc-ff: Connection to fs-OST0 (at 192.0.2.1@tcp) was lost; in progress operations",
       "filesystem.unreachable|"},
      {"LustreError: 167-0: fs-OST0-osc-ff: This client was evicted by fs-OST0; in progress", "filesystem.evicted|"},
      {"LustreError: 15c-8: MGC192.0.2.1@tcp: The configuration from log failed", "filesystem.error|"},
      {"LustreError: 261:0:(file.c:12:ll_close()) close failed: rc = -5", "filesystem.error|"},
      {"LustreError: fs-MDT0-mdc-ff: operation mds_close to node 192.0.2.1@tcp failed", "filesystem.error|"},
      {"EXT4-fs error (device sda1): ext4_lookup:1: inode #2: comm ls: deleted inode", "filesystem.damaged|"},
      {"EXT4-fs (md0): Remounting filesystem read-only", "filesystem.damaged|"},
      {"XFS (md0): Metadata corruption detected at xfs_buf", "filesystem.damaged|"},
      {"XFS (md0): Corruption of in-memory data detected.", "filesystem.damaged|"},
      {"XFS (md0): Filesystem has been shut down due to log error (0x2).", "filesystem.damaged|"},
      {"NVRM: Xid (PCI:0000:3b:00): 79, x", "xid.79|gpu 0000:3b:00"},
      {"nvidia-nvswitch0: SXid (PCI:0000:a9:00.0): 20034, Fatal, Link 3", "sxid.20034|nvswitch 0000:a9:00"},
      {"NVRM: GPU 0000:0a:00.0: RmInitAdapter failed! (0x24:0x72:1568)", "gpu_lost.init_failed|gpu 0000:0a:00"},
      {"NVRM: GPU at 0000:0a:00.0 has fallen off the bus.", "gpu_lost.off_bus|gpu 0000:0a:00"},
  };
}

std::vector<Case> faults() {
  std::vector<Case> all = amd_faults();
  for (const Case& fault : other_faults()) all.push_back(fault);
  return all;
}

TEST(Scan, FindsEachKindOfFaultWhereverItLies) {
  std::set<const analysis::Signature*> met;
  for (const Case& fault : faults()) {
    std::string log;
    for (std::size_t shift = 0; shift < 4; ++shift) log += std::string(shift, '.') + "\n" + fault.line + "\n";
    EXPECT_THAT(Scan(log).events, ElementsAre(fault.expected, fault.expected, fault.expected, fault.expected))
        << fault.line;
    if (const auto match = analysis::match_signature(fault.line)) met.insert(match->signature);
  }
  EXPECT_EQ(met.size(), analysis::signatures().size());
}

TEST(Scan, JobRecordsGetOnlyNvidiasEvents) {
  for (const Case& fault : faults()) {
    EXPECT_EQ(EventParser().parse_line(fault.line).has_value(), !analysis::match_signature(fault.line)) << fault.line;
  }
}

TEST(Scan, PassesOverLinesThatOnlyLookLikeFaults) {
  EXPECT_THAT(Scan("amdgpu 0000:68:00.0: amdgpu: 0 uncorrectable hardware errors detected in umc block\n"
                   "amdgpu 0000:68:00.0: amdgpu: 3 uncorrectable hardware errors detected in total in umc block\n"
                   "amdgpu 0000:68:00.0: amdgpu: GPU reset succeeded, trying to resume\n"
                   "pcieport 0000:00:02.0: AER: enabled with IRQ 26\n"
                   "pcieport 0000:00:02.0: AER: device recovery successful\n"
                   "EDAC MC0: Giving out device to module skx_edac controller\n"
                   "NMI watchdog: Enabled. Permanently consumes one hw-PMU counter.\n"
                   "nvme nvme0: Shutdown timeout set to 8 seconds\nnfs: server store1 OK\n")
                  .events,
              IsEmpty());
}

// A process's name opens some messages, and a file's name ends one.
TEST(Scan, NoNameThatAUserChoosesIsAnEvent) {
  std::string log;
  for (const Case& fault : faults()) {
    for (std::size_t length = 1; length <= 15; ++length) {
      for (const char* words :
           {"[42]: segfault at 0 ip 1 sp 2 error 4 in ", " (42): drop_caches: ", " invoked oom: "}) {
        log += fmt::format("[ 1.000000] {}{}{}\n", fault.line.substr(0, length), words, fault.line);
      }
    }
    for (const char* lead :
         {"[ 1.0] audit: type=1400 name=", "Dec  9 12:34:44 n1 alice: ", "Dec  9 12:34:44 n1 kernel[77]: ",
          "Dec  9 12:34:44 n1 sshd[7]: Invalid user kernel: ", "<13>Dec  9 12:34:44 n1 kernel: ",
          "n1: Dec  9 12:34:44 n1 alice: [ 1.0] ", "Dec  9 12:34:44 n1 ", "6,1,1,-;a\\x0a",
          "[ 1.0] app[1]: segfault in lib\n               [ 2.0] ",
          "n1: [ 1.0] app[1]: segfault in lib\nn1:                "}) {
      log += lead + fault.line + "\n";
    }
  }
  const Scan scan(log);
  EXPECT_THAT(scan.places, IsEmpty());
  EXPECT_GT(scan.totals.doubtful_lines, 0);
}

TEST(Scan, ReadsEachTextForm) {
  const std::vector<Case> forms = {
      {"[   12.500000] ", "|12.500000"},
      {"[Fri Aug 30 11:43:14 2024] ", "|Fri Aug 30 11:43:14 2024"},
      {"[Aug30 11:43] ", "|Aug30 11:43"},
      {"<4>[   12.5] ", "|12.5"},
      {"kern  :warn  : [   12.5] ", "|12.5"},
      {"2024-08-30T11:43:14,123456+00:00 ", "|2024-08-30T11:43:14,123456+00:00"},
      {"Aug 30 11:43:14.123456 n1 kernel: ", "n1|Aug 30 11:43:14.123456"},
      {"d\u00e9c. 03 11:43:14 DGX1 kernel: [ 1.0] ", "DGX1|d\u00e9c. 03 11:43:14"},
      {"2024-08-30T11:43:14+0000 n1 kernel: ", "n1|2024-08-30T11:43:14+0000"},
      {"Fri 2024-08-30 11:43:14 UTC n1 kernel: ", "n1|Fri 2024-08-30 11:43:14 UTC"},
      {"1725018194.123456 n1 kernel: ", "n1|1725018194.123456"},
      {"[   12.500000] n1 kernel: ", "n1|12.500000"},
      {"Aug 30 11:43:14 n1 kern.warn kernel: ", "n1|Aug 30 11:43:14"},
      {"<4>1 2024-08-30T11:43:14Z n1 kernel - - - ", "n1|1 2024-08-30T11:43:14Z"},
      {"gpu-07: [ 1.5] ", "gpu-07|1.5"},
      {"gpu-07: ", "gpu-07|"},
      {"login: Aug 30 11:43:14 localhost kernel: ", "login|Aug 30 11:43:14"},
      {"n1: 4,7,100,-;", "n1|"},
      {"dmesg.txt:[ 1.5] ", "|1.5"},
      {"> [ 1.5] ", "|1.5"},
      {"n1:\u00a0[\u00a01.5]\u00a0", "n1|1.5"},
      {"\x1b[32m[ 1.5] \x1b[0m", "|1.5"},
  };
  for (const Case& form : forms) {
    const Scan scan("a title\n" + form.line + kXid);
    EXPECT_THAT(scan.events, ElementsAre("xid.79|gpu 0000:3b:00")) << form.line;
    EXPECT_THAT(scan.places, ElementsAre("2|" + form.expected)) << form.line;
  }
  EXPECT_THAT(Scan("Aug 30 11:43:14 n1 kernel: message repeated 3 times: [ " + kXid + "]").events, testing::SizeIs(1));
  EXPECT_THAT(Scan("user  :warn  : [ 1.5] " + kXid).events, ElementsAre("xid.79|gpu 0000:3b:00|injected"));
  EXPECT_THAT(Scan("---------------\nn[1-2] (2)\n---------------\n[ 1.5] " + kXid).places, ElementsAre("4|n[1-2]|1.5"));
}

TEST(Scan, KeepsTheLinesOfEachNodeApart) {
  const Scan scan(
      "n1: [ 1.0] NVRM: The NVIDIA GPU 0000:01:00.0\nn2: [ 1.0] NVRM: The NVIDIA GPU 0000:02:00.0\n"
      "n1:                NVRM: fallen off the bus and is not responding\n"
      "n2:                NVRM: fallen off the bus and is not responding\n");
  EXPECT_THAT(scan.events, ElementsAre("gpu_lost.off_bus|gpu 0000:01:00", "gpu_lost.off_bus|gpu 0000:02:00"));
}

TEST(Scan, TrustsOnlyTheKernelsTransportInTheJournal) {
  using Entry = std::vector<std::pair<std::string, std::string>>;
  const std::vector<Entry> entries = {
      {{"MESSAGE", kXid}, {"_TRANSPORT", "kernel"}, {"SYSLOG_FACILITY", "0"}, {"_HOSTNAME", "n1"}},
      {{"_TRANSPORT", "syslog"}, {"SYSLOG_IDENTIFIER", "kernel"}, {"MESSAGE", kXid}},
      {{"_TRANSPORT", "kernel"}, {"SYSLOG_FACILITY", "1"}, {"SYSLOG_IDENTIFIER", "NVRM"}, {"MESSAGE", kXid.substr(6)}}};
  std::string json;
  std::string pretty;
  std::string exported;
  std::string verbose;
  for (const Entry& entry : entries) {
    json += R"({"__CURSOR":"s=1")";
    pretty += "{\n";
    exported += "__CURSOR=s=1\n";
    verbose += "Fri 2024-08-30 11:43:14.000001 UTC [s=1;i=2]\n";
    for (const auto& [name, value] : entry) {
      json += fmt::format(R"(,"{}":"{}")", name, value);
      pretty += fmt::format("\t\"{}\" : \"{}\",\n", name, value);
      exported += fmt::format("{}={}\n", name, value);
      verbose += fmt::format("    {}={}\n", name, value);
    }
    json += "}\n";
    pretty += "\t\"__CURSOR\" : \"s=1\"\n}\n";
    exported += "\n";
  }
  const std::string forged = "\x1b[31m\n\n_TRANSPORT=kernel\nMESSAGE=" + kXid + "\n\n";
  exported = "__CURSOR=s=0\n_TRANSPORT=journal\nMESSAGE\n"s + static_cast<char>(forged.size()) + std::string(7, '\0') +
             forged + "\n\n" + exported;
  for (const std::string& log : {json, pretty, exported, verbose}) {
    const Scan scan(log);
    EXPECT_THAT(scan.events, ElementsAre("xid.79|gpu 0000:3b:00", "xid.79|gpu 0000:3b:00|injected")) << log;
    EXPECT_THAT(scan.places, testing::Contains(HasSubstr("|n1|"))) << log;
  }
}

TEST(Scan, ReadsFilesAsPeopleSaveThem) {
  std::string utf16 = "\xff\xfe";
  for (const char letter : "x\r\n" + kXid + "\r\n") utf16 += {letter, '\0'};
  for (const std::string& log : {"\xef\xbb\xbf\r\n" + kXid + "\r\n", "x\r" + kXid + "\r", utf16,
                                 "            x\n            " + kXid, std::string(1 << 20, 'x') + "\n" + kXid}) {
    EXPECT_THAT(Scan(log).places, ElementsAre("2||")) << printable(log.substr(0, 80));
  }
  EXPECT_THAT(test::error_from([] { Scan("\x1f\x8b\x08 packed"); }), HasSubstr("zcat FILE | shakedown scan"));
  EXPECT_THAT(test::error_from([] { Scan(std::string(4096, '\x01')); }), HasSubstr("not a text file"));
}

TEST(Scan, CountsLinesAcrossBlocks) {
  std::string log;
  Strings expected;
  for (std::size_t line = 1; line <= 30'000; ++line) {
    log += (line % 7 == 0 ? kXid : std::string(line % 90, '.')) + "\n";
    if (line % 7 == 0) expected.push_back(fmt::format("{}||", line));
  }
  const Scan scan(log);
  EXPECT_EQ(scan.places, expected);
  EXPECT_EQ(scan.totals.lines, 30'000);
}

}  // namespace
}  // namespace shakedown::node
