#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/files.hpp"
#include "core/text.hpp"

// RDMA ports as /sys/class/infiniband shows them, whatever the devices are called. `root` stands for /.
// Nothing here throws: what cannot be read is empty or absent. A port's state and counters come from the card's
// firmware, so reading them blocks for minutes when that is wedged: call under a deadline.
namespace shakedown::node {

struct RdmaGid {
  int index = 0;
  /// As sysfs spells it: eight groups of four digits.
  std::string address;
  /// "RoCE v2" or "IB/RoCE v1".
  std::string type;
  std::string netdev;

  [[nodiscard]] bool is_link_local() const { return address.starts_with("fe80:"); }
  [[nodiscard]] bool is_ipv4() const { return address.starts_with("0000:0000:0000:0000:0000:ffff:"); }
  bool operator==(const RdmaGid&) const = default;
};

struct RdmaPort {
  /// Such as "mlx5_0".
  std::string device;
  int number = 1;
  /// "ACTIVE", "INIT", "ARMED" or "DOWN".
  std::string state;
  /// "LinkUp", "Polling", "Disabled" and so on.
  std::string physical_state;
  /// "InfiniBand", "Ethernet" or, for EFA, "Unknown".
  std::string link_layer;
  /// It means nothing while the port is down.
  std::optional<double> rate_bits_per_s;
  /// dddd:bb:dd, and the same with its function. Soft-RoCE has neither.
  std::string pci;
  std::string pci_function;
  std::optional<int> numa_node;
  bool is_virtual_function = false;
  /// The network interface on the same port, such as "ib0".
  std::string netdev;
  std::string node_guid;
  std::string firmware;
  std::string board_id;
  /// Only the slots in use.
  std::vector<RdmaGid> gids;
  /// counters/ and hw_counters/, by file name. port_xmit_data and port_rcv_data count words of 4 bytes.
  std::map<std::string, std::int64_t> counters;

  /// "mlx5_0:1".
  [[nodiscard]] std::string name() const { return device + ':' + std::to_string(number); }
  [[nodiscard]] bool is_active() const { return state == "ACTIVE"; }
  bool operator==(const RdmaPort&) const = default;
};

/// The costly parts of a port: hundreds of files for the GIDs, and a firmware command for each counter.
struct RdmaDetail {
  bool gids = false;
  /// Every counter. Those of a port that is down are never read: on a board's internal card that logs driver errors.
  bool counters = false;
  /// Or only these.
  Strings named_counters;
};

/// The devices' names. This alone asks nothing of any card.
Strings rdma_devices(const Path& root);

/// Whether the device is the card through which an HGX B200 or B300 board manages its own NVSwitches. Its ports can be
/// ACTIVE, and lead to no other node. Only root can tell, and it takes some milliseconds.
bool is_board_internal(const Path& root, const std::string& device);

/// The ports of one device, or of all.
std::vector<RdmaPort> read_device_ports(const Path& root, const std::string& device, const RdmaDetail& detail = {});
std::vector<RdmaPort> read_rdma_ports(const Path& root, const RdmaDetail& detail = {});

}  // namespace shakedown::node
