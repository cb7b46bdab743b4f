#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/fields.hpp"
#include "core/text.hpp"

struct hwloc_topology;

namespace shakedown::node {

/// CPUs by the kernel's numbers.
using CpuSet = std::set<int>;

/// From and to lists such as "0-3,8". Parsing throws InputError.
CpuSet parse_cpu_list(const std::string& list);
std::string format_cpu_list(const CpuSet& cpus);
CpuSet common_cpus(const CpuSet& left, const CpuSet& right);

/// A machine's CPUs, memory and PCI tree, as hwloc sees them. Devices are named dddd:bb:dd.
class Topology {
 public:
  /// The whole machine, whatever part of it this process is confined to. All three throw RunError.
  static Topology of_this_machine();
  static Topology from_xml(const std::string& xml);
  /// From hwloc's synthetic form, such as "pack:2 numa:1 core:4 pu:2".
  static Topology from_description(const std::string& description);

  /// The CPUs of each physical core, neighbours in order.
  [[nodiscard]] std::vector<CpuSet> cores() const;
  /// Empty for a device that is not in the tree.
  [[nodiscard]] CpuSet cpus_near(const std::string& pci) const;
  /// The RDMA devices that are the fewest bridges away.
  [[nodiscard]] Strings nics_near(const std::string& pci) const;
  /// The NUMA node that holds all of `cpus`, when one does.
  [[nodiscard]] std::optional<int> numa_node_of(const CpuSet& cpus) const;
  /// cpu_model, sockets, cores, cpus, numa_nodes, memory_bytes and rdma_devices.
  [[nodiscard]] Fields summary() const;

  /// Binds every thread of this process. Throws RunError.
  void bind_process(const CpuSet& cpus) const;
  /// Makes this thread and its future threads prefer one node's memory, and says whether the kernel agreed.
  [[nodiscard]] bool prefer_memory_of(int numa_node) const;

 private:
  Topology();
  void load();
  std::shared_ptr<hwloc_topology> handle_;
};

}  // namespace shakedown::node
