#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "health/checks/bmc.hpp"
#include "health/checks/inventory.hpp"
#include "health/checks/settings.hpp"
#include "node/drives.hpp"
#include "node/gpu_inventory.hpp"
#include "node/host.hpp"
#include "node/mounts.hpp"
#include "node/net_interfaces.hpp"
#include "node/pci_devices.hpp"
#include "node/processes.hpp"
#include "node/rdma_ports.hpp"
#include "node/verbs_probe.hpp"

// All that one pass has gathered. The checks read nothing else.
namespace shakedown::health {

/// What one probe brought back.
template <typename T>
struct Reading {
  std::optional<T> value;
  /// Why there is none.
  std::string why = "it was not read";
  /// The probe missed its deadline, in this pass or in an earlier one since which it has not returned.
  bool hung = false;

  explicit operator bool() const { return value.has_value(); }
  const T* operator->() const { return &value.value(); }
};

/// What the kernel tells without asking a device or a server.
struct HostFacts {
  node::HostState state;
  std::vector<node::PciDevice> pci;
  std::vector<node::NetInterface> interfaces;
  /// Each RDMA device's PCI function.
  std::map<std::string, std::string> rdma_devices;
  /// Absent when the table cannot be read.
  std::optional<std::vector<node::Mount>> mounts;
  std::vector<node::Mount> fstab;
  /// The interface that leads to each network mount's server.
  std::map<std::string, std::string> mount_interfaces;
};

struct GpuFacts {
  node::GpuInventory nvml;
  std::vector<node::AmdGpu> amd;
  /// The processes on any GPU that belong to no running step.
  std::vector<node::Process> strays;
  double cpu_s = 0;
};

/// The counters of a port that are read for its errors.
inline constexpr std::array kLinkErrorCounters{"symbol_error", "port_rcv_errors", "link_error_recovery"};

struct RdmaFacts {
  bool board_internal = false;
  std::vector<node::RdmaPort> ports;
  /// Absent unless it was tried.
  std::optional<node::VerbsAnswer> verbs;
};

struct MachineFacts {
  Fields description;
  /// By interface.
  std::map<std::string, std::string> nic_firmware;
  std::optional<bool> was_shut_down_cleanly;
  node::ProcessSurvey processes;
};

/// From slurm.conf.
struct SlurmFacts {
  /// Absent also where the count is of MIG instances.
  std::optional<std::int64_t> gpus;
  std::string spool_dir;
  std::string tmp_dir = "/tmp";
};

/// How much a pass reads. Each holds those before it.
enum class Depth : std::uint8_t { kRoutine, kGpus, kAll };

struct Facts {
  CheckSettings settings;
  Depth depth = Depth::kAll;
  double now_unix_s = 0;
  /// No job was on the node before the GPUs were read, nor after.
  bool idle = false;
  bool has_rebooted = false;
  bool reboot_was_ordered = false;
  Baseline baseline;
  SlurmFacts slurm;
  /// When each of the site's commands last passed or failed, or else when it was first seen.
  std::map<std::string, double> command_verdicts_unix_s;
  std::optional<BmcFacts> bmc;
  /// Why the baseline could not be kept, or the inventory not published.
  std::string store_error;

  Reading<HostFacts> host;
  std::map<std::string, Reading<RdmaFacts>> rdma;
  /// By the path of each mount and scratch folder, and of each spool.
  std::map<std::string, Reading<node::Space>> space;
  std::map<std::string, Reading<node::Space>> spool_space;
  Reading<GpuFacts> gpus;
  Reading<MachineFacts> machine;
  Reading<std::vector<node::Drive>> drives;
};

/// The inventory that facts of the full depth show.
Inventory inventory_of(const Facts& facts);

}  // namespace shakedown::health
