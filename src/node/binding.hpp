#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace shakedown::node {

class Topology;

/// One of the ranks on a host. List every rank with the same boot id, in the same order on each of them, so that
/// nodes that share a host do not pick the same cores.
struct HostRank {
  /// Its GPU, as dddd:bb:dd. Empty when it has none.
  std::string gpu_pci;
  /// Its `allowed_cpus()`. Empty means the same as the calling rank's, and for that rank, the whole machine.
  std::string allowed_cpus;
};

struct Binding {
  /// A list such as "0-13,112-125". Empty when the process was left as it was.
  std::string cpus;
  /// The physical cores among `cpus`.
  int cores = 0;
  /// There are fewer cores than ranks, so other ranks run on these too.
  bool shared = false;
  /// Set when all the CPUs are in one NUMA node.
  std::optional<int> numa_node;
  /// The RDMA device nearest to the GPU. Empty when there is none.
  std::string nic;
  /// For the record: "cpus 0-13, numa 0, near gpu 0000:18:00, nic mlx5_0".
  std::string description;
};

/// The CPUs that the launcher allows this process, as a list. Ask before binding.
std::string allowed_cpus();

/// The share of `ranks[rank]`: whole cores that it is allowed, near its GPU where any are, and that no other rank
/// gets. Ranks that compete for the same cores get equally many.
Binding plan_binding(const Topology& topology, const std::vector<HostRank>& ranks, std::size_t rank);

/// Plans for this machine, binds every thread of the process, and prefers local memory. Never throws: when it cannot
/// bind, the description says why.
Binding bind_rank(const std::vector<HostRank>& ranks, std::size_t rank);

}  // namespace shakedown::node
