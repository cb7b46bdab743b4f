#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "core/job_record.hpp"

namespace shakedown {

/// Why the clocks are held down: the bits of GpuState::clock_reasons, as NVML numbers them.
enum ClockReason : std::int64_t {
  kClocksIdle = 0x1,
  kClocksApplicationSetting = 0x2,
  kClocksPowerCap = 0x4,
  kClocksHardwareSlowdown = 0x8,
  kClocksSyncBoost = 0x10,
  kClocksSoftwareThermal = 0x20,
  kClocksHardwareThermal = 0x40,
  kClocksPowerBrake = 0x80,
};

/// What the driver says a GPU needs: the values of GpuState::recovery_action. Newer drivers may add more.
enum RecoveryAction : std::int64_t {
  kRecoveryNone = 0,
  kRecoveryReset = 1,
  kRecoveryReboot = 2,
  kRecoveryDrainPeerTraffic = 3,
  kRecoveryDrainAndReset = 4,
  kRecoveryImexDomain = 5,
};

/// How far a GPU has joined its NVSwitch fabric: the values of GpuState::fabric_state.
enum FabricState : std::int64_t { kFabricNone = 0, kFabricNotStarted = 1, kFabricInProgress = 2, kFabricCompleted = 3 };

struct NvLinkState {
  int link = 0;
  /// A link that sleeps to save power counts as active.
  std::optional<bool> active;
  /// Errors that the link corrected: replays and CRC errors, or on NVLink 5 receive and integrity errors.
  std::optional<std::int64_t> errors;
  /// How often it went down and was trained again.
  std::optional<std::int64_t> recoveries;
  bool operator==(const NvLinkState&) const = default;
};

struct GpuProcess {
  int pid = 0;
  std::optional<std::int64_t> memory_bytes;
  bool operator==(const GpuProcess&) const = default;
};

/// One GPU at one moment. A reading is absent when the GPU, the driver or our privileges do not offer it, or when the
/// call failed: absent is unknown, and never zero.
struct GpuState {
  using Count = std::optional<std::int64_t>;
  using Real = std::optional<double>;
  using Flag = std::optional<bool>;

  GpuInfo info;
  /// The N of /dev/nvidiaN, which on many machines is not NVML's index.
  std::optional<int> minor_number;
  bool mig_enabled = false;
  /// Why it could not be identified. Only `info.index` is then certain.
  std::string unknown;

  double time_unix_s = 0;
  /// Some call answered that the GPU is lost, or that it needs a reset.
  bool lost = false;
  bool reset_required = false;
  /// The calls that failed for a reason other than not being offered, such as "nvmlDeviceGetRemappedRows: ...".
  std::vector<std::string> failed_calls;
  Count recovery_action;
  Flag persistence_mode;

  Flag ecc_enabled;
  /// Since the driver was loaded or the GPU was reset.
  Count ecc_corrected;
  Count ecc_uncorrected;
  Count ecc_corrected_lifetime;
  Count ecc_uncorrected_lifetime;
  Count sram_corrected;
  Count sram_uncorrected;
  Count sram_uncorrected_lifetime;
  /// NVIDIA's limit for returning the GPU.
  Flag sram_threshold_exceeded;
  Count rows_remapped_corrected;
  Count rows_remapped_uncorrected;
  /// A reset will apply it.
  Flag row_remap_pending;
  /// At any time in the GPU's life.
  Flag row_remap_failed;
  Count banks_without_spare_rows;
  /// On GPUs before Ampere, which retire pages instead.
  Flag page_retirement_pending;
  /// A memory channel or a TPC, which a reset will repair.
  Flag repair_pending;

  Count sm_clock_mhz;
  Count sm_clock_max_mhz;
  Count memory_clock_mhz;
  Count clock_reasons;
  /// Time spent below the application clocks since the driver was loaded.
  Real power_throttled_s;
  Real thermal_throttled_s;

  Count temperature_c;
  Count memory_temperature_c;
  Count slowdown_temperature_c;
  /// Degrees left before it slows down. It can be negative.
  Count temperature_margin_c;
  Real power_w;
  Real power_limit_w;
  Real power_default_limit_w;
  /// Since the driver was loaded.
  Real energy_j;

  /// An idle GPU lowers its generation to save power, and keeps its width.
  Count pcie_generation;
  /// The most that this GPU and its slot allow together, and then the GPU alone.
  Count pcie_generation_max;
  Count pcie_generation_gpu_max;
  Count pcie_width;
  Count pcie_width_max;
  Count pcie_replays;
  Count pcie_correctable_errors;
  Count pcie_nonfatal_errors;
  Count pcie_fatal_errors;

  /// Absent when unknown, and empty for a GPU without NVLink.
  std::optional<std::vector<NvLinkState>> nvlinks;
  /// Whether an active link ends at an NVSwitch.
  Flag on_nvswitch;
  Count fabric_state;
  /// The rest of the fabric is known only once its state is kFabricCompleted. The status is NVML's: 0 is success.
  Count fabric_status;
  /// GPUs with the same cluster and clique are one NVLink domain. Outside multi-node NVLink the cluster is all zeros.
  std::string fabric_cluster;
  Count fabric_clique;
  Flag fabric_bandwidth_degraded;
  Flag fabric_route_unhealthy;
  /// The rack's serial number, on Blackwell and later.
  std::string chassis_serial;

  /// Compute processes. Absent when unknown.
  std::optional<std::vector<GpuProcess>> processes;

  bool operator==(const GpuState&) const = default;
};

/// Such as "power_cap,hardware_thermal", or "none".
std::string clock_reason_names(std::int64_t reasons);

/// Such as "reset the GPU".
std::string recovery_action_name(std::int64_t action);

/// The known readings, named as the members are. The links are summed into `nvlinks`, `nvlinks_active`,
/// `nvlink_errors` and `nvlink_recoveries`, and `nvlinks_down` lists the others. Processes are left out.
Fields gpu_readings(const GpuState& state);

void to_json(nlohmann::json& out, const GpuState& state);
void from_json(const nlohmann::json& in, GpuState& state);

}  // namespace shakedown
