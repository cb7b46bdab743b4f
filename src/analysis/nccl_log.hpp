#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/records.hpp"

// NCCL has no call that says which paths it chose. Its log at level INFO does.
namespace shakedown::analysis {

enum class NcclPath : std::uint8_t {
  /// NVLink, or PCIe between GPUs that have none.
  kPeerToPeer,
  kMultiNodeNvlink,
  kNvlinkSharp,
  kSharedMemory,
  kNetwork,
  kGpuDirect,
  kCollNet,
};
inline constexpr int kNcclPaths = 7;

struct NcclChoices {
  /// Such as "IB", "Socket" or "AWS Libfabric". Empty until the log says.
  std::string network;
  /// The external network plugin that was loaded.
  std::string plugin;
  /// Those of the connections made so far. NCCL makes each when an operation first needs it.
  std::set<NcclPath> paths;

  /// Takes in one line of the log. Any other text is passed over.
  void read(std::string_view line);

  [[nodiscard]] bool uses(NcclPath path) const { return paths.contains(path); }
  [[nodiscard]] bool has_sockets_as_network() const;
  /// Such as "P2P, NET/IB with GPUDirect RDMA; plugin IBext_v8". Empty when nothing is known.
  [[nodiscard]] std::string describe() const;
};

/// What a test is meant to measure, and what the machine has.
struct FabricExpected {
  /// Why RDMA is expected, as in "the node has 8 active InfiniBand ports". Empty when it is not.
  std::string rdma;
  /// False when the RDMA ports may only be those of a front-end card.
  bool rdma_is_certain = true;
  /// Why an external plugin is expected. Empty when none is.
  std::string plugin;
  /// The group lies within one NVLink domain, of one node or of several.
  bool nvlink_only = false;
  bool spans_nodes = false;
  /// NVLink was turned off: altogether, or only between nodes.
  bool no_nvlink = false;
  bool no_multi_node_nvlink = false;
};

inline constexpr std::string_view kWrongFabric = "wrong-fabric-measured";

/// Findings that name no node. A log that says nothing gives none.
std::vector<Finding> check_fabric(const NcclChoices& choices, const FabricExpected& expected);

}  // namespace shakedown::analysis
