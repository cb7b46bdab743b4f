#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/collectives/layout.hpp"
#include "bench/harness/session.hpp"
#include "node/rdma_ports.hpp"

// What a rank's node offers NCCL, by which its choices and its speed are judged.
namespace shakedown::bench::collectives {

struct Nics {
  /// Such as "8 active InfiniBand ports". Empty when there is none.
  std::string description;
  /// They are surely a fabric for the GPUs, and no front-end card that can also do RDMA.
  bool are_a_fabric = false;
  /// EFA, which NCCL can use only through a plugin.
  bool need_a_plugin = false;
  /// What falls to one GPU. Where it is unclear which ports serve the GPUs, it errs low.
  std::optional<double> bytes_per_s;
};

Nics summarise_nics(std::vector<node::RdmaPort> ports, int gpus);

struct Surroundings {
  /// Of every rank.
  std::vector<Place> places;
  /// Why the NVLink domain of some GPU is unknown. Empty when all are known.
  std::string domains_unknown;
  /// This rank's GPU reaches all the other GPUs of its node's ranks over NVLink.
  bool has_nvlink = false;
  Nics nics;
  /// Why NCCL should load a network plugin here. Empty when nothing says so.
  std::string plugin_expected;
};

/// Every rank calls it. Each node's first rank asks NVML and sysfs, under a deadline.
Surroundings survey_surroundings(const Session& session);

}  // namespace shakedown::bench::collectives
