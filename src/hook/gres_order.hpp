#pragma once

#include <string>
#include <vector>

#include "hook/slurm_files.hpp"
#include "node/gpu_inventory.hpp"

namespace shakedown::hook {

/// The devices that $SLURM_JOB_GPUS names. Its numbers are places in Slurm's own list of the node's GPUs, which is in
/// NVML's order with AutoDetect=nvml, and otherwise in the order of gres.conf's Links, or else of its device files.
/// Without lines from gres.conf, both orders must agree. Throws RunError, with the reason, rather than guess.
std::vector<GpuState> gpus_of_job(const std::string& slurm_gpus, const node::GpuInventory& inventory,
                                  const std::vector<ConfLine>& gres_conf, const std::string& node);

}  // namespace shakedown::hook
