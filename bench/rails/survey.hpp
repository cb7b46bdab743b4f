#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bench/rails/settings.hpp"
#include "core/files.hpp"
#include "node/rdma_ports.hpp"

// What a node has, as sysfs under `root` shows it.
namespace shakedown::bench::rails {

/// Where a device is in its machine.
struct Place {
  /// Its folder under /sys/devices, which names the bridges above it. Empty for a software device.
  std::string path;
  int numa_node = -1;
  bool operator==(const Place&) const = default;
};

/// SeenPort::left_out of an EFA port, which has no reliable connections.
inline constexpr std::string_view kOtherKindOfFabric = "it is neither InfiniBand nor RoCE, and so is untested";

struct SeenPort {
  std::string device;
  int number = 1;
  /// "ACTIVE", or how it is not. Empty when its driver did not answer.
  std::string state;
  bool is_ethernet = false;
  bool is_virtual_function = false;
  std::string board_id;
  Place place;
  /// 0 when unknown.
  double bits_per_s = 0;
  /// What the narrowest PCIe link above it is built to carry. 0 when unknown.
  double pcie_bits_per_s = 0;
  /// -1 when it has none.
  int gid_index = -1;
  bool gid_is_routable = false;
  std::string gid;
  std::string netdev;
  /// Why it can be no rail, whatever the other nodes have.
  std::string left_out;

  [[nodiscard]] std::string name() const { return device + ':' + std::to_string(number); }
  [[nodiscard]] bool is_active() const { return state == "ACTIVE"; }
  bool operator==(const SeenPort&) const = default;
};

/// As SeenPort::state.
std::string state_of(const node::RdmaPort& port);

/// In the order of their PCI addresses. A device that does not answer within the deadline is one port with no state.
std::vector<SeenPort> survey_ports(const Path& root, const DeviceFilter& filter, const GidChoice& gid,
                                   double deadline_s);

/// Of a GPU, named dddd:bb:dd.
Place place_of_gpu(const Path& root, const std::string& pci);

/// A line each.
std::string to_lines(const std::vector<SeenPort>& ports);
std::vector<SeenPort> ports_from_lines(const Strings& lines);

}  // namespace shakedown::bench::rails
