#pragma once

#include <map>

#include <string>

#include "core/records.hpp"
#include "health/checks/facts.hpp"
#include "health/checks/history.hpp"

namespace shakedown::health {

/// One run of a site's command. kSkip is a run that a job interrupted.
struct CommandOutcome {
  Status status = Status::kError;
  std::string reason;
  double began_unix_s = 0;
};

struct CommandMemory {
  double started_unix_s = 0;
  /// The time of the last outcome that was handed on.
  double reported_unix_s = 0;
  /// When it last passed or failed, or else when it was first seen.
  double verdict_unix_s = 0;
  /// How many more times it runs early, after it failed or was interrupted.
  int early_runs = 0;
};

/// What one pass leaves for the next.
struct Memory {
  std::string boot_id;
  /// When a pass of at least each depth last began.
  double routine_unix_s = 0;
  double gpus_unix_s = 0;
  double all_unix_s = 0;
  double bmc_unix_s = 0;
  /// What reading the GPUs cost last time.
  double gpu_cpu_s = 0;
  /// The depth that it takes to look again at what failed or hung last time.
  Depth trouble = Depth::kRoutine;
  /// The GPUs as the PCI bus showed them. A change has NVML asked at once.
  std::string bus_gpus;
  SlurmFacts slurm;
  /// By "DEVICE FUNCTION", whether it is board-internal. Finding out is slow.
  std::map<std::string, bool> internal_devices;
  std::map<std::string, CommandMemory> commands;
  /// By check and part, those that have failed, and for how many more results they are followed.
  std::map<std::string, std::map<std::string, int>> failed_parts;
  History history;
};

}  // namespace shakedown::health
