#include "node/binding.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "node/topology.hpp"

namespace shakedown::node {
namespace {

// Positions in Topology::cores(), in ascending order.
using Cores = std::vector<std::size_t>;

// Where a rank may run: the allowed CPUs near its GPU, or all the allowed ones when none is near.
struct Pool {
  CpuSet cpus;
  Cores cores;
  bool near_gpu = false;
};

Pool pool_of(const Topology& topology, const std::vector<CpuSet>& cores, const HostRank& rank,
             const std::string& default_cpus) {
  CpuSet allowed = parse_cpu_list(rank.allowed_cpus.empty() ? default_cpus : rank.allowed_cpus);
  if (allowed.empty()) {
    for (const CpuSet& core : cores) allowed.insert(core.begin(), core.end());
  }
  const CpuSet near = common_cpus(allowed, topology.cpus_near(rank.gpu_pci));
  Pool pool{.cpus = near.empty() ? allowed : near, .near_gpu = !near.empty()};
  for (std::size_t core = 0; core < cores.size(); ++core) {
    if (std::ranges::any_of(cores[core], [&](int cpu) { return pool.cpus.contains(cpu); })) pool.cores.push_back(core);
  }
  return pool;
}

// The ranks take one free core each in turn, those with the least choice first.
std::vector<Cores> deal_cores(const std::vector<Pool>& pools, std::size_t core_count) {
  std::vector<std::size_t> turns(pools.size());
  std::iota(turns.begin(), turns.end(), 0);
  std::stable_sort(turns.begin(), turns.end(), [&](std::size_t left, std::size_t right) {
    return pools[left].cores.size() < pools[right].cores.size();
  });
  std::vector<bool> taken(core_count);
  std::vector<Cores> hands(pools.size());
  for (bool dealt = true; dealt;) {
    dealt = false;
    for (const std::size_t rank : turns) {
      const auto core = std::ranges::find_if(pools[rank].cores, [&](std::size_t each) { return !taken[each]; });
      if (core == pools[rank].cores.end()) continue;
      taken[*core] = true;
      hands[rank].push_back(*core);
      dealt = true;
    }
  }
  return hands;
}

// Empty when a rank that competes with this one got no core. The kernel then balances them better than pinning would.
Cores own_cores(const std::vector<Pool>& pools, std::size_t core_count, std::size_t rank) {
  const std::vector<Cores> hands = deal_cores(pools, core_count);
  const Cores& wanted = pools[rank].cores;
  Cores joint;
  std::size_t peers = 0;
  std::size_t place = 0;
  for (std::size_t other = 0; other < pools.size(); ++other) {
    const Cores& theirs = pools[other].cores;
    if (hands[other].empty() && std::ranges::find_first_of(theirs, wanted) != theirs.end()) return {};
    if (theirs != wanted) continue;
    joint.insert(joint.end(), hands[other].begin(), hands[other].end());
    if (other == rank) place = peers;
    ++peers;
  }
  // Peers get neighbouring cores, which share caches, and equally many, so that their results are comparable.
  std::ranges::sort(joint);
  const auto share = static_cast<std::ptrdiff_t>(joint.size() / std::max<std::size_t>(peers, 1));
  const auto first = joint.begin() + static_cast<std::ptrdiff_t>(place) * share;
  return {first, first + share};
}

// Ranks whose GPUs have the same nearest NICs take them in turn.
std::string choose_nic(const Topology& topology, const std::vector<HostRank>& ranks, std::size_t rank) {
  const Strings nics = topology.nics_near(ranks[rank].gpu_pci);
  std::size_t turn = 0;
  for (std::size_t earlier = 0; earlier < rank; ++earlier) {
    if (topology.nics_near(ranks[earlier].gpu_pci) == nics) ++turn;
  }
  return nics.empty() ? "" : nics[turn % nics.size()];
}

std::string describe(const Binding& binding, const std::string& gpu_pci, bool near_gpu) {
  Strings parts{fmt::format("cpus {}{}", binding.cpus, binding.shared ? " (shared)" : "")};
  if (binding.numa_node) parts.push_back(fmt::format("numa {}", *binding.numa_node));
  if (!gpu_pci.empty()) parts.push_back(fmt::format("{} gpu {}", near_gpu ? "near" : "not near", gpu_pci));
  if (!binding.nic.empty()) parts.push_back("nic " + binding.nic);
  return join(parts, ", ");
}

}  // namespace

std::string allowed_cpus() {
  // One cpu_set_t holds 1024 CPUs, and Linux can have 8192.
  std::vector<cpu_set_t> mask(8);
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (::sched_getaffinity(0, bytes, mask.data()) != 0) return "";
  CpuSet cpus;
  for (std::size_t cpu = 0; cpu < bytes * 8; ++cpu) {
    if (CPU_ISSET_S(cpu, bytes, mask.data())) cpus.insert(static_cast<int>(cpu));
  }
  return format_cpu_list(cpus);
}

Binding plan_binding(const Topology& topology, const std::vector<HostRank>& ranks, std::size_t rank) {
  const HostRank& own = ranks.at(rank);
  const std::vector<CpuSet> cores = topology.cores();
  std::vector<Pool> pools;
  pools.reserve(ranks.size());
  for (const HostRank& each : ranks) pools.push_back(pool_of(topology, cores, each, own.allowed_cpus));
  const Pool& pool = pools[rank];
  if (pool.cores.empty()) throw RunError(fmt::format("hwloc knows none of cpus {}", own.allowed_cpus));

  const Cores exclusive = own_cores(pools, cores.size(), rank);
  const Cores& chosen = exclusive.empty() ? pool.cores : exclusive;
  CpuSet cpus;
  for (const std::size_t core : chosen) cpus.merge(common_cpus(cores[core], pool.cpus));
  Binding binding{.cpus = format_cpu_list(cpus),
                  .cores = static_cast<int>(chosen.size()),
                  .shared = exclusive.empty(),
                  .numa_node = topology.numa_node_of(cpus),
                  .nic = choose_nic(topology, ranks, rank)};
  binding.description = describe(binding, own.gpu_pci, pool.near_gpu);
  return binding;
}

Binding bind_rank(const std::vector<HostRank>& ranks, std::size_t rank) {
  try {
    std::vector<HostRank> known = ranks;
    if (known.at(rank).allowed_cpus.empty()) known[rank].allowed_cpus = allowed_cpus();
    const Topology topology = Topology::of_this_machine();
    Binding binding = plan_binding(topology, known, rank);
    topology.bind_process(parse_cpu_list(binding.cpus));
    // Where the kernel refuses, as in most containers, first touch still places pages near the bound threads.
    if (binding.numa_node && !topology.prefer_memory_of(*binding.numa_node)) {
      binding.description += ", memory by first touch";
    }
    return binding;
  } catch (const std::exception& error) {
    return {.description = fmt::format("not bound: {}", error.what())};
  }
}

}  // namespace shakedown::node
