#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/files.hpp"

namespace shakedown::node {

/// The bits of NvmeHealth::critical_warning.
enum NvmeWarning : int {
  kNvmeSpareLow = 0x1,
  kNvmeTemperature = 0x2,
  kNvmeUnreliable = 0x4,
  kNvmeReadOnly = 0x8,
  kNvmeBackupFailed = 0x10,
};

struct NvmeHealth {
  int critical_warning = 0;
  int spare_percent = 0;
  /// Of the writes that it is rated for. It goes on to 255.
  int used_percent = 0;
  std::int64_t media_errors = 0;
};

/// The SMART / Health Information log page.
using NvmeHealthPage = std::array<std::uint8_t, 512>;
NvmeHealth parse_nvme_health(const NvmeHealthPage& page);

struct Drive {
  /// "nvme0" or "sda", which can change at each boot.
  std::string name;
  /// An NVMe drive's dddd:bb:dd.f.
  std::string pci_function;
  std::string model;
  std::string serial;
  std::string firmware;
  std::int64_t size_bytes = 0;
  /// An NVMe controller's: "live", "resetting" or "dead". One that is on the bus with no driver is "unbound".
  std::string state;
  std::optional<NvmeHealth> health;
  /// Why an NVMe drive's health is unknown.
  std::string unknown;

  [[nodiscard]] bool is_nvme() const { return name.starts_with("nvme"); }
};

/// The local NVMe, SATA and SAS drives. An NVMe drive's health takes root, and a command to the drive, which can hang.
std::vector<Drive> read_drives(const Path& root);

}  // namespace shakedown::node
