// GPU readings and events, through the NVML stand-in.

#include <gmock/gmock.h>

#include <cstdlib>

#include "core/json.hpp"
#include "node/gpu_state.hpp"
#include "node/nvml_events.hpp"
#include "tests/support/support.hpp"

namespace shakedown::node {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class Nvml : public testing::Test {
 protected:
  void SetUp() override {
    if (!exists(library_)) GTEST_SKIP() << "built without nvml.h";
    ::unsetenv("SHAKEDOWN_SIMULATED_GPUS");
    ::unsetenv("SHAKEDOWN_SIMULATED_NVML");
  }

  void script(const std::string& words) const { LineWriter(root_ / "nvml.script").append(words); }

  GpuInventory read(const std::string& words, double deadline_s = 600) const {
    root_.write("nvml.script", "gpus=2 " + words);
    return read_gpu_states(library_, deadline_s, root_.path());
  }

  GpuState first(const std::string& words) const { return read(words).devices.at(0); }

  const Path library_ = test::build_dir() / "standins/libnvidia-ml.so.1";
  const test::TempDir root_;
};

TEST_F(Nvml, EachReadingLandsInItsOwnPlaceAndSurvivesJson) {
  std::string words;
  const Strings names = split_words(
      "recovery_action ecc_corrected ecc_uncorrected ecc_corrected_lifetime ecc_uncorrected_lifetime "
      "rows_remapped_corrected rows_remapped_uncorrected banks_without_spare_rows sm_clock_mhz sm_clock_max_mhz "
      "memory_clock_mhz clock_reasons power_throttled_s thermal_throttled_s temperature_c memory_temperature_c "
      "slowdown_temperature_c power_w power_limit_w power_default_limit_w energy_j pcie_generation pcie_generation_max "
      "pcie_generation_gpu_max pcie_width pcie_width_max pcie_replays pcie_correctable_errors pcie_nonfatal_errors "
      "pcie_fatal_errors nvlink_errors nvlink_recoveries");
  for (std::size_t place = 0; place < names.size(); ++place)
    words += fmt::format("{}:1={} ", names[place], 101 + place);
  const GpuInventory found = read(words + "row_remap_failed:1=on processes:1=7");
  const Fields readings = gpu_readings(found.devices.at(1));
  for (std::size_t place = 0; place < names.size(); ++place) {
    EXPECT_EQ(number_field(readings, names[place]), 101 + place) << names[place];
  }
  EXPECT_EQ(found.devices[1].row_remap_failed, true);
  EXPECT_EQ(found.devices[1].row_remap_pending, false);
  EXPECT_EQ(found.devices[0].ecc_uncorrected, 0);
  EXPECT_THAT(found.devices[0].failed_calls, IsEmpty());
  EXPECT_EQ(Json(found.devices[1]).get<GpuState>(), found.devices[1]);
}

TEST_F(Nvml, WhatIsNotOfferedIsUnknownAndNeverZero) {
  const GpuState gpu = first(
      "recovery_action=none ecc_enabled=off nvmlDeviceGetSramEccErrorStatus=4 memory_temperature_c=0 mig=3 "
      "nvmlDeviceGetPcieReplayCounter=999 nvmlDeviceGetComputeRunningProcesses_v3=4");
  EXPECT_EQ(gpu.ecc_enabled, false);
  for (const auto& reading : {gpu.recovery_action, gpu.ecc_uncorrected, gpu.sram_uncorrected, gpu.memory_temperature_c,
                              gpu.rows_remapped_corrected, gpu.pcie_replays}) {
    EXPECT_EQ(reading, std::nullopt);
  }
  EXPECT_EQ(gpu.processes, std::nullopt);
  EXPECT_THAT(gpu.failed_calls, ElementsAre(HasSubstr("nvmlDeviceGetPcieReplayCounter")));
  ASSERT_THAT(gpu.info.mig_slices, SizeIs(3));
  EXPECT_EQ(gpu.info.mig_slices[2].gpu_instance, 3);
}

TEST_F(Nvml, FallsBackOnAnOlderDriversCalls) {
  const GpuState gpu = first(
      "nvmlDeviceGetCurrentClocksEventReasons=13 nvmlDeviceGetTemperatureV=13 nvmlDeviceGetGpuFabricInfoV=13 "
      "nvmlDeviceGetFieldValues=3 clock_reasons=0x44 temperature_c=71 nvlinks=12 nvlink_errors=5");
  EXPECT_EQ(clock_reason_names(gpu.clock_reasons.value_or(0)), "power_cap,hardware_thermal");
  EXPECT_EQ(gpu.temperature_c, 71);
  EXPECT_EQ(gpu.fabric_state, kFabricCompleted);
  EXPECT_EQ(gpu.fabric_bandwidth_degraded, std::nullopt);
  EXPECT_EQ(number_field(gpu_readings(gpu), "nvlinks_active"), 12);
  EXPECT_EQ(number_field(gpu_readings(gpu), "nvlink_errors"), 5);
}

TEST_F(Nvml, TellsLinksThatAreDownFromAsleepAbsentAndUnknown) {
  const Fields readings = gpu_readings(first("nvlink5=on nvlinks_down=3,4 nvlinks_asleep=5 nvlink_recoveries=2"));
  EXPECT_EQ(text_field(readings, "nvlinks_down"), "3,4");
  EXPECT_EQ(number_field(readings, "nvlink_recoveries"), 2);
  EXPECT_EQ(first("nvlinks=none").nvlinks, std::vector<NvLinkState>());
  EXPECT_EQ(first("nvlinks=none nvmlDeviceGetNvLinkState=999").nvlinks, std::nullopt);
  EXPECT_FALSE(gpu_readings(first("nvmlDeviceGetNvLinkState=999")).contains("nvlinks_active"));
  EXPECT_EQ(first("").on_nvswitch, true);
  EXPECT_EQ(first("on_nvswitch=off").on_nvswitch, false);
}

TEST_F(Nvml, TheFabricCountsOnlyOnceItIsComplete) {
  const GpuState waiting = first("fabric_state=2 fabric_status=999 fabric_clique=4");
  EXPECT_EQ(waiting.fabric_state, kFabricInProgress);
  EXPECT_EQ(waiting.fabric_status, std::nullopt);
  EXPECT_EQ(waiting.fabric_clique, std::nullopt);
  const GpuState joined = first("fabric_version=2 fabric_cluster=171 fabric_clique=4 fabric_bandwidth_degraded=on");
  EXPECT_EQ(joined.fabric_cluster, "00000000-0000-0000-0000-0000000000ab");
  // Headers before 12.4 have no health mask.
  if (!joined.fabric_route_unhealthy) return;
  EXPECT_EQ(joined.fabric_clique, 4);
  EXPECT_EQ(joined.fabric_bandwidth_degraded, true);
  EXPECT_EQ(joined.fabric_route_unhealthy, false);
}

TEST_F(Nvml, ListsManyProcessesWhateverTheDriversLayout) {
  Strings pids;
  for (int pid = 1; pid <= 100; ++pid) pids.push_back(std::to_string(pid));
  for (const char* driver : {"535.54.03", "535.104.05"}) {
    const GpuState gpu = first(fmt::format("driver={} processes={}", driver, join(pids, ",")));
    const auto processes = gpu.processes.value_or(std::vector<GpuProcess>());
    ASSERT_THAT(processes, SizeIs(100));
    EXPECT_EQ(processes[99], (GpuProcess{.pid = 100, .memory_bytes = 1 << 30}));
  }
}

TEST_F(Nvml, SaysWhatIsWrongWithAGpuOrTheDriver) {
  const GpuInventory found = read("lost:0=on nvmlDeviceGetEccMode:1=15");
  EXPECT_EQ(found.nvml, NvmlStatus::kAnswered);
  EXPECT_TRUE(found.devices.at(0).lost && found.devices.at(1).lost);
  EXPECT_EQ(found.devices[1].temperature_c, std::nullopt);
  EXPECT_TRUE(first("nvmlDeviceGetPowerUsage=16").reset_required);
  EXPECT_EQ(read("hidden:0=on").devices.at(0).info.pci, "0000:2a:00");
  EXPECT_EQ(read("nvmlInit_v2=18").nvml, NvmlStatus::kFailed);
  EXPECT_EQ(read("nvmlInit_v2=18").nvml_error, 18);
  EXPECT_EQ(read_gpu_states(root_ / "absent.so", 600, root_.path()).nvml, NvmlStatus::kAbsent);
}

// In a process of its own, because the stuck threads stay.
TEST_F(Nvml, AHangNamesItsCallAndKeepsWhatCameBefore) {
  const auto exit_with_verdict = [&] {
    GpuInventory found;
    // On a busy machine a short deadline can pass before the call is reached.
    for (double deadline_s = 0.2; found.hung_call != "nvmlDeviceGetRemappedRows" || found.hung_gpu != 1;
         deadline_s *= 2) {
      if (deadline_s > 200) std::_Exit(2);
      found = read("nvmlDeviceGetRemappedRows:1=hang", deadline_s);
    }
    std::_Exit(
        found.nvml == NvmlStatus::kHung && found.devices.at(0).pcie_width == 16 && !found.devices.at(1).pcie_width ? 0
                                                                                                                   : 1);
  };
  EXPECT_EXIT(exit_with_verdict(), testing::ExitedWithCode(0), "");
}

TEST_F(Nvml, ReportsEachXidFromRegistrationOn) {
  script("xid:0=13 lost:1=on");
  NvmlEvents events(library_, root_.path());
  EXPECT_THAT(events.wait(0), IsEmpty());
  script("xid:3=79 xid:3=79 xid:0=94/2 xid:2=999 lost:3=on");
  const std::vector<KernelEvent> seen = events.wait(600);
  ASSERT_THAT(seen, SizeIs(4));
  EXPECT_EQ(seen[1], (KernelEvent{.kind = "xid", .code = 79, .pci = "0000:5d:00", .text = "NVML reported Xid 79"}));
  EXPECT_EQ(seen[2].gpu_instance, 2);
  EXPECT_EQ(seen[3].code, std::nullopt);
  script("nvmlEventSetWait_v2=15 nvmlDeviceRegisterEvents=3");
  EXPECT_THAT(test::error_from([&] { events.wait(0); }), HasSubstr("GPU is lost"));
  EXPECT_THAT(test::error_from([&] { NvmlEvents(library_, root_.path()); }), HasSubstr("cannot watch GPU"));
}

}  // namespace
}  // namespace shakedown::node
