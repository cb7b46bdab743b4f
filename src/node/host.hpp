#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/fields.hpp"
#include "core/files.hpp"

// The machine itself, under a `root` that stands for /. What cannot be read is empty or absent.
namespace shakedown::node {

/// An EDAC memory controller, with its counts since the boot.
struct MemoryController {
  std::string name;
  std::int64_t corrected = 0;
  std::int64_t uncorrected = 0;
  /// The label of the module with the most errors, the uncorrected counting first.
  std::string worst_module;
};

struct HostState {
  std::string boot_id;
  std::optional<double> uptime_s;
  /// Whether the kernel has marked itself as having had a soft lockup, and an oops, since the boot.
  std::optional<bool> had_soft_lockup;
  bool had_oops = false;
  std::vector<MemoryController> memory_controllers;
};

HostState read_host_state(const Path& root);

/// Makers, models, serial numbers, firmware, the kernel, CPUs and memory.
Fields describe_host(const Path& root);

/// Whether the login records show an orderly shutdown before the latest boot. Absent where there are none.
std::optional<bool> was_shut_down_cleanly(const Path& root);

}  // namespace shakedown::node
