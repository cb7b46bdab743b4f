#pragma once

#include <string>

#include "core/site_config.hpp"
#include "health/checks/facts.hpp"

// What each probe does in its child. Any of these can hang.
namespace shakedown::health {

HostFacts read_host_facts(const Path& root, const CheckSettings& settings);

/// When NVML's status is kHung, a thread is still in its call.
GpuFacts read_gpu_facts(const SiteConfig& site, const std::vector<node::PciDevice>& pci, double deadline_s);

struct RdmaQuestion {
  std::string device;
  /// Whether it is already known not to be board-internal.
  bool is_external = false;
  /// Only such a device is asked for more than its ports' state.
  bool is_expected = false;
  bool in_depth = false;
  /// Empty when verbs are not to be tried.
  std::string verbs_library;
};
RdmaFacts read_rdma_facts(const Path& root, const RdmaQuestion& question);

MachineFacts read_machine_facts(const Path& root, const HostFacts& host);

/// Throws InputError.
SlurmFacts read_slurm_facts(const Path& slurm_conf, const std::string& node);

}  // namespace shakedown::health
