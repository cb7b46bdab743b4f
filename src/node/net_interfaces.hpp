#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.hpp"

namespace shakedown::node {

struct NetInterface {
  std::string name;
  /// The kernel's operstate: "up", "down", "lowerlayerdown", or "unknown" from a driver that does not tell.
  std::string state;
  /// Empty for a virtual one, such as a bond.
  std::string pci_function;
  /// One of the links of a bond, whose others can stand in for it.
  bool is_bonded = false;
  std::optional<std::int64_t> times_down;

  [[nodiscard]] bool is_up() const { return state == "up" || state == "unknown"; }
};

/// Reads only what the kernel knows without asking a card.
std::vector<NetInterface> read_net_interfaces(const Path& root);

/// The firmware version of one of this machine's interfaces, or "".
std::string read_net_firmware(const std::string& interface);

/// The interface that /proc/net/route's text gives for an IPv4 address, or "".
std::string interface_towards(std::string_view route_table, const std::string& address);

}  // namespace shakedown::node
