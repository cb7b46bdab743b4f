#pragma once

#include <string>
#include <vector>

#include "core/job_record.hpp"
#include "core/site_config.hpp"
#include "core/text.hpp"
#include "hook/gres_order.hpp"

// The work of `shakedown-hook describe`, the short-lived child that reads the hardware. A crash or hang in a driver
// then costs one answer, and no lasting process holds a GPU open.
namespace shakedown::hook {

/// Stand for an empty list of GPUs, and for Slurm's whole list.
inline constexpr const char* kNoGpus = "none";
inline constexpr const char* kAllGpus = "all";

struct HardwareRequest {
  /// Jobs to describe, each by Slurm's list of its GPUs.
  Strings gpu_lists;
  /// Jobs that need only new readings, each by the PCI addresses of its GPUs.
  Strings address_lists;
};

/// A record for each list, in that order, with only the hardware filled in. Readings are in each part's `start`.
std::vector<JobRecord> read_hardware(const SiteConfig& config, const HardwareRequest& request);

/// From the files beside $SLURM_CONF. Throws InputError.
GresSetup read_gres_setup(const SiteConfig& config);

/// Changes when slurm.conf or gres.conf does.
std::string gres_setup_stamp();

}  // namespace shakedown::hook
