#include "tests/standins/cuda/nccl_log.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <functional>
#include <utility>

#include "core/process.hpp"

namespace shakedown::standin {
namespace {

void log_info(const std::string& message) {
  static std::FILE* const kFile = [] {
    const std::string path = environment_value("NCCL_DEBUG_FILE");
    std::FILE* file = path.empty() ? nullptr : std::fopen(path.c_str(), "w");
    return file == nullptr ? stdout : file;
  }();
  if (to_lower(environment_value("NCCL_DEBUG")) != "info") return;
  fmt::print(kFile, "{0}:{1}:{1} [0] NCCL INFO {2}\n", this_node_name(), ::getpid(), message);
  std::fflush(kFile);
}

bool is_disabled(const char* variable) { return environment_value(variable) == "1"; }

std::string network() {
  if (std::string named = environment_value("NCCL_NET"); !named.empty()) return named;
  return is_disabled("NCCL_IB_DISABLE") ? "Socket" : "Simulated";
}

std::string route(const ncclComm::Member& own, const ncclComm::Member& peer) {
  const bool is_local = own.node_hash == peer.node_hash;
  const bool shares_a_rack = own.nvlink_domain != 0 && own.nvlink_domain == peer.nvlink_domain &&
                             environment_value("NCCL_MNNVL_ENABLE") != "0";
  if (!is_disabled("NCCL_P2P_DISABLE") && (is_local || shares_a_rack))
    return shares_a_rack ? "via P2P/MNNVL" : "via P2P/CUMEM";
  if (is_local && !is_disabled("NCCL_SHM_DISABLE")) return "via SHM/direct/direct";
  const bool is_direct = network() != "Socket" && environment_value("NCCL_NET_GDR_LEVEL") != "LOC";
  return fmt::format("[send] via NET/{}/{}{}", network(), own.gpu_index, is_direct ? "/GDRDMA" : "");
}

}  // namespace

std::uint64_t own_nvlink_domain() {
  const std::string name = environment_value("SHAKEDOWN_SIMULATED_NVLINK_DOMAIN");
  return name.empty() ? 0 : std::hash<std::string>()(name);
}

void log_start() { log_info("Using network " + network()); }

void log_connections(ncclComm& communicator) {
  if (std::exchange(communicator.is_connected, true)) return;
  const std::size_t size = communicator.members.size();
  const auto rank = static_cast<std::size_t>(communicator.rank);
  const ncclComm::Member& own = communicator.members[rank];
  for (const std::size_t other : {(rank + 1) % size, (rank + size - 1) % size}) {
    const ncclComm::Member& peer = communicator.members[other];
    if (other == rank) continue;
    log_info(fmt::format("Channel 00/0 : {}[{}] -> {}[{}] {}", rank, own.gpu_index, other, peer.gpu_index,
                         route(own, peer)));
  }
}

}  // namespace shakedown::standin
