#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hook/slurm_files.hpp"
#include "node/gpu_inventory.hpp"

namespace shakedown::hook {

/// What decides how Slurm numbers a node's GPUs.
struct GresSetup {
  std::vector<ConfLine> gres_conf;
  std::string node;
  /// /proc/driver/nvidia-caps/mig-minors, which says what slice a device file stands for.
  std::string mig_minors;
  /// Such as 2205 for Slurm 22.05.
  std::optional<int> slurm_release;
};

/// Whether Slurm hands out this node's GPUs. Throws InputError.
bool slurm_manages_gpus(const GresSetup& setup);

/// Slurm's own list of the node's GPUs, in which a MIG slice is a GPU with that one slice. It is in NVML's order with
/// AutoDetect=nvml, and otherwise in the order of gres.conf's Links, or else of its device files. Without lines from
/// gres.conf, both orders must agree. Throws RunError, with the reason, rather than guess.
std::vector<GpuState> slurm_order(const node::GpuInventory& inventory, const GresSetup& setup);

/// The GPUs that a job's list names, each with only the job's slices. Its words are places in `numbered`, or the UUIDs
/// of GPUs or slices. Throws RunError.
std::vector<GpuState> pick_gpus(const std::string& list, const std::vector<GpuState>& numbered);

/// Both steps. A list of UUIDs alone needs no order.
std::vector<GpuState> gpus_of_job(const std::string& list, const node::GpuInventory& inventory, const GresSetup& setup);

/// $SLURM_JOB_GPUS, with a UUID in place of each number for which $CUDA_VISIBLE_DEVICES gives one.
std::string job_gpu_list(const std::string& slurm_job_gpus, const std::string& cuda_visible_devices);

}  // namespace shakedown::hook
