#include "node/rdma_ports.hpp"

#include "node/identity.hpp"
#include "node/sysfs.hpp"

namespace shakedown::node {
namespace {

Path device_folder(const Path& root, const std::string& device) { return root / "sys/class/infiniband" / device; }

// "4: ACTIVE" without its number.
std::string read_label(const Path& file) {
  const std::string text = read_attribute(file);
  return std::string(trim(std::string_view(text).substr(text.find(':') + 1)));
}

// From "400 Gb/sec (4X NDR)".
std::optional<double> read_rate_bits_per_s(const Path& file) {
  const Strings words = split_words(read_attribute(file));
  const auto gigabits = words.size() >= 2 && words[1] == "Gb/sec" ? parse_real(words[0]) : std::nullopt;
  return gigabits && *gigabits > 0 ? std::optional(*gigabits * 1e9) : std::nullopt;
}

std::vector<RdmaGid> read_gids(const Path& port) {
  std::vector<RdmaGid> gids;
  for (const std::string& slot : names_in(port / "gids")) {
    // Verbs has 8 bits for the index, though Soft-RoCE lists 1,024 slots.
    if (parse_integer(slot) > 255) break;
    const std::string address = read_attribute(port / "gids" / slot);
    // An unused slot is all zeros, but on InfiniBand it keeps the subnet's prefix.
    const std::string_view digits = std::string_view(address).substr(address.starts_with("fe80") ? 4 : 0);
    if (digits.find_first_not_of("0:") == std::string_view::npos) continue;
    gids.push_back({.index = static_cast<int>(parse_integer(slot).value_or(0)),
                    .address = address,
                    .type = read_attribute(port / "gid_attrs/types" / slot),
                    .netdev = read_attribute(port / "gid_attrs/ndevs" / slot)});
  }
  return gids;
}

std::map<std::string, std::int64_t> read_counters(const Path& port, const RdmaDetail& detail) {
  std::map<std::string, std::int64_t> counters;
  for (const Path& folder : {port / "counters", port / "hw_counters"}) {
    for (const std::string& name : detail.counters ? names_in(folder) : detail.named_counters) {
      if (name == "lifespan" || counters.contains(name)) continue;
      if (const auto count = read_number(folder / name)) counters.emplace(name, *count);
    }
  }
  return counters;
}

std::string find_netdev(const Path& device, const Path& port, int number) {
  if (std::string name = read_attribute(port / "gid_attrs/ndevs/0"); !name.empty()) return name;
  for (const std::string& name : names_in(device / "device/net")) {
    if (read_number(device / "device/net" / name / "dev_port").value_or(0) == number - 1) return name;
  }
  return "";
}

}  // namespace

Strings rdma_devices(const Path& root) { return names_in(root / "sys/class/infiniband"); }

bool is_board_internal(const Path& root, const std::string& device) {
  // The mark by which NVIDIA's fabric manager finds the card, and the words in its product name.
  const std::string product_data = read_attribute(device_folder(root, device) / "device/vpd");
  return contains(product_data, "SW_MNG") || contains(product_data, "mezz internal");
}

std::vector<RdmaPort> read_device_ports(const Path& root, const std::string& device, const RdmaDetail& detail) {
  const Path folder = device_folder(root, device);
  RdmaPort card{.device = device,
                .pci_function = pci_function_of(folder),
                .is_virtual_function = is_present(folder / "device/physfn"),
                .node_guid = read_attribute(folder / "node_guid"),
                .firmware = read_attribute(folder / "fw_ver"),
                .board_id = read_attribute(folder / "board_id")};
  card.pci = normal_pci_address(card.pci_function).value_or("");
  if (const auto numa = read_number(folder / "device/numa_node"); numa >= 0) card.numa_node = static_cast<int>(*numa);

  std::vector<RdmaPort> ports;
  for (const std::string& name : names_in(folder / "ports")) {
    const auto number = parse_integer(name);
    if (!number) continue;
    const Path files = folder / "ports" / name;
    RdmaPort& port = ports.emplace_back(card);
    port.number = static_cast<int>(*number);
    port.state = read_label(files / "state");
    port.physical_state = read_label(files / "phys_state");
    port.link_layer = read_attribute(files / "link_layer");
    port.rate_bits_per_s = read_rate_bits_per_s(files / "rate");
    port.netdev = find_netdev(folder, files, port.number);
    if (detail.gids) port.gids = read_gids(files);
    if (port.state != "DOWN") port.counters = read_counters(files, detail);
  }
  return ports;
}

std::vector<RdmaPort> read_rdma_ports(const Path& root, const RdmaDetail& detail) {
  std::vector<RdmaPort> ports;
  for (const std::string& device : rdma_devices(root)) {
    for (RdmaPort& port : read_device_ports(root, device, detail)) ports.push_back(std::move(port));
  }
  return ports;
}

}  // namespace shakedown::node
