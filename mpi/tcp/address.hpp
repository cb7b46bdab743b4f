#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>
#include <vector>

#include "core/text.hpp"

namespace shakedown::mpi::tcp {

/// An IPv4 or IPv6 address, with a port.
class Address {
 public:
  Address() = default;
  explicit Address(const sockaddr& address);
  /// Only numbers: nothing is looked up.
  static std::optional<Address> parse(const std::string& text, int port = 0);
  static Address of_socket(int socket);

  [[nodiscard]] std::string text() const;
  [[nodiscard]] int port() const;
  [[nodiscard]] int family() const { return storage_.ss_family; }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  [[nodiscard]] socklen_t size() const;
  [[nodiscard]] bool is_within(const Address& network, int prefix_bits) const;

 private:
  [[nodiscard]] std::string_view bytes() const;

  sockaddr_storage storage_{};
};

/// One address of an interface that is up.
struct Interface {
  std::string name;
  std::string address;
  bool is_loopback = false;
  bool has_default_route = false;
};

/// IPv4 first, and without link-local addresses.
std::vector<Interface> local_interfaces();
/// What the machine's resolver gives for the name. It may take as long as that does.
Strings addresses_of(const std::string& host);

/// Throws InputError unless it is a list, with commas, of interface names and networks such as 10.0.0.0/16.
void check_interface_list(const std::string& list);

/// The first that `list` names. With no list: the one with an address of the node's own name, which is how Slurm
/// reaches it; else the one with the default route; else the only one. Throws RunError.
Interface choose_interface(const std::vector<Interface>& interfaces, const std::string& list,
                           const Strings& own_addresses);

}  // namespace shakedown::mpi::tcp
