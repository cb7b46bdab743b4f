#include "node/observer.hpp"

#include <gmock/gmock.h>

#include <cstdlib>

#include "core/files.hpp"
#include "node/gpu_inventory.hpp"
#include "node/identity.hpp"
#include "tests/support/support.hpp"

namespace shakedown::node {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::MatchesRegex;
using testing::SizeIs;

void add_pci_device(const test::TempDir& root, const char* vendor, const char* pci_class) {
  root.write("sys/bus/pci/devices/0000:3b:00.0/vendor", std::string(vendor) + "\n");
  root.write("sys/bus/pci/devices/0000:3b:00.0/class", std::string(pci_class) + "\n");
}

TEST(Identity, TellsGpusFromOtherDevices) {
  const auto is_gpu = [](const char* vendor, const char* pci_class) {
    const test::TempDir root;
    add_pci_device(root, vendor, pci_class);
    return has_gpu_hardware(root / "sys/bus/pci/devices");
  };
  EXPECT_TRUE(is_gpu("0x10de", "0x030200"));
  EXPECT_TRUE(is_gpu("0x1002", "0x120000"));
  EXPECT_FALSE(is_gpu("0x10de", "0x060400"));
  EXPECT_FALSE(is_gpu("0x1002", "0x030000"));
  EXPECT_FALSE(is_gpu("0x1a03", "0x030000"));
}

TEST(Identity, SpellsPciAddressesOneWay) {
  EXPECT_EQ(normal_pci_address("00000018:3B:00.0"), "0018:3b:00");
  EXPECT_EQ(normal_pci_address("0001:00"), std::nullopt);
  EXPECT_EQ(normal_pci_address("0000:100:00"), std::nullopt);
}

TEST(GpuInventory, WithoutNvmlOnlyTheHardwareDecides) {
  const test::TempDir root;
  const std::string absent = root / "absent.so";
  EXPECT_EQ(read_gpu_inventory(absent, 600, root.path()).unknown, "");
  add_pci_device(root, "0x10de", "0x030200");
  EXPECT_THAT(read_gpu_inventory(absent, 600, root.path()).unknown,
              MatchesRegex(".*(cannot load NVML|without nvml.h).*"));
}

class StandIn : public testing::Test {
 protected:
  void SetUp() override {
    if (!exists(library_)) GTEST_SKIP() << "built without nvml.h";
    ::unsetenv("SHAKEDOWN_SIMULATED_GPUS");
    ::unsetenv("SHAKEDOWN_SIMULATED_NVML");
    ::setenv("SLURMD_NODENAME", "a", 1);
  }

  GpuInventory inventory(const char* script, double deadline_s = 600) {
    ::setenv("SHAKEDOWN_SIMULATED_NVML", script, 1);
    return read_gpu_inventory(library_, deadline_s, dir_.path());
  }

  const Path library_ = test::build_dir() / "standins/libnvidia-ml.so.1";
  const test::TempDir dir_;
};

TEST_F(StandIn, ListsItsGpus) {
  const GpuInventory found = inventory("minors=1,0 mig:1=on");
  ASSERT_THAT(found.devices, SizeIs(8));
  EXPECT_TRUE(found.simulated);
  EXPECT_EQ(found.unknown, "");
  EXPECT_EQ(found.devices[1].info.pci, "0000:2a:00");
  // The published FNV-1a test vector for "a".
  EXPECT_EQ(found.devices[1].info.uuid, "GPU-e40c292c-0000-4000-8000-000000000001");
  EXPECT_EQ(found.devices[1].minor_number, 0);
  EXPECT_TRUE(found.devices[1].mig_enabled);
}

TEST_F(StandIn, AFailedStartIsUnknown) {
  const GpuInventory found = inventory("nvmlInit_v2=9");
  EXPECT_EQ(found.unknown, "NVML cannot start: Driver Not Loaded (error 9)");
  EXPECT_TRUE(found.simulated);
}

TEST_F(StandIn, OneBadGpuCostsOnlyItself) {
  const GpuInventory found =
      inventory("nvmlDeviceGetHandleByIndex_v2:0=4 nvmlDeviceGetHandleByIndex_v2:2=15 nvmlDeviceGetSerial=3");
  ASSERT_THAT(found.devices, SizeIs(7));
  EXPECT_EQ(found.devices[0].info.index, 1);
  EXPECT_EQ(found.devices[0].unknown, "");
  EXPECT_THAT(found.devices[1].unknown, HasSubstr("cannot open GPU 2: GPU is lost"));
}

TEST_F(StandIn, TheObserverSeesEventsFromItsStartOn) {
  const Path log = dir_.write("kmsg", "NVRM: Xid (PCI:0000:18:00): 13, before\n");
  ::setenv("SHAKEDOWN_CONFIG", dir_.write("shakedown.toml", "kernel_log = '" + log.string() + "'").c_str(), 1);
  ::setenv("SHAKEDOWN_NVML_LIBRARY", library_.c_str(), 1);
  Observer observer;
  EXPECT_THAT(observer.snapshot("start").events, IsEmpty());
  LineWriter(log).append("NVRM: Xid (PCI:0000:18:00): 79, during");
  const JobRecord record = observer.snapshot("end");
  ASSERT_THAT(record.events, SizeIs(1));
  EXPECT_EQ(record.events[0].code, 79);
  EXPECT_THAT(record.gpus, SizeIs(8));
  EXPECT_EQ(record.source + record.phase + record.gpus_unknown + record.events_unknown, "harnessend");
  EXPECT_GE(number_field(record.topology, "cpus"), 1);
  EXPECT_TRUE(record.simulated);
}

TEST_F(StandIn, TheObserverSaysWhatItCannotRead) {
  ::setenv("SHAKEDOWN_NVML_LIBRARY", library_.c_str(), 1);
  ::setenv("SHAKEDOWN_CONFIG", dir_.write("shakedown.toml", "kernel_lgo = '/x'").c_str(), 1);
  EXPECT_THAT(Observer().snapshot("end").events_unknown, HasSubstr("shakedown.toml:1: unknown key 'kernel_lgo'"));
  EXPECT_THAT(Observer({.kernel_log = dir_ / "absent", .nvml_library = library_}).snapshot("end").events_unknown,
              HasSubstr("cannot read the kernel log"));
}

// In a process of its own, because the stuck thread stays.
TEST_F(StandIn, AHangEndsAtTheDeadline) {
  const auto exit_with_verdict = [&] {
    const GpuInventory found = inventory("nvmlDeviceGetUUID:3=hang", 0.2);
    std::_Exit(found.unknown.starts_with("NVML gave no answer") && found.devices.size() <= 3 ? 0 : 1);
  };
  EXPECT_EXIT(exit_with_verdict(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace shakedown::node
