#include "node/pci_devices.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "node/identity.hpp"
#include "node/sysfs.hpp"

namespace shakedown::node {
namespace {

Path devices_folder(const Path& root) { return root / "sys/bus/pci/devices"; }

std::string kind_of(const Path& device) {
  const std::string pci_class = read_attribute(device / "class");
  if (pci_class.starts_with("0x02") || pci_class.starts_with("0x0c06")) return "nic";
  const bool is_bridge = pci_class.starts_with("0x0680");
  if (!is_bridge && !pci_class.starts_with("0x03") && !pci_class.starts_with("0x12")) return "";
  const std::string vendor = read_attribute(device / "vendor");
  if (is_bridge) return vendor == "0x10de" ? "nvswitch" : "";
  return is_gpu(vendor, pci_class) ? "gpu" : "";
}

bool answers(const Path& device) {
  const FileDescriptor config(::open((device / "config").c_str(), O_RDONLY | O_CLOEXEC));
  // The class code: unlike the vendor's id, a virtual function has one too.
  constexpr off_t kClassOffset = 8;
  std::uint32_t word = 0;
  return !config.is_open() || ::pread(config.get(), &word, sizeof word, kClassOffset) != sizeof word ||
         word != UINT32_MAX;
}

// Virtual machines and dead links give 0, 63 or 255.
std::optional<std::int64_t> read_width(const Path& file) {
  const auto lanes = read_number(file);
  return lanes >= 1 && lanes <= 32 ? lanes : std::nullopt;
}

void read_link(const Path& folder, PciDevice& device) {
  device.width = read_width(folder / "current_link_width");
  const auto own_max = read_width(folder / "max_link_width");
  const auto port_max = read_width(folder / "../max_link_width");
  if (own_max && port_max) device.width_max = std::min(*own_max, *port_max);
  const Strings speed = split_words(read_attribute(folder / "current_link_speed"));
  if (!speed.empty()) device.speed_gt_per_s = parse_real(speed.front());
}

// "ue: 0", "ce: 0" and, on newer cards, "de: 0", a line each.
std::optional<RasCounts> parse_ras_counts(const std::string& text) {
  std::map<std::string, std::int64_t> counts;
  for (const std::string& line : split_lines(text)) {
    const Strings words = split_words(line);
    if (const auto count = words.size() == 2 ? parse_integer(words[1]) : std::nullopt) counts[words[0]] = *count;
  }
  if (!counts.contains("ue:")) return std::nullopt;
  return RasCounts{counts["ue:"], counts["ce:"], counts["de:"]};
}

}  // namespace

std::vector<PciDevice> read_pci_devices(const Path& root) {
  std::vector<PciDevice> devices;
  const Path all = devices_folder(root);
  for (const std::string& function : names_in(all)) {
    const Path folder = all / function;
    std::string kind = kind_of(folder);
    if (kind.empty() || is_present(folder / "physfn")) continue;
    PciDevice& device =
        devices.emplace_back(PciDevice{.kind = std::move(kind),
                                       .function = function,
                                       .id = fmt::format("{:04x}:{:04x}", read_number(folder / "vendor").value_or(0),
                                                         read_number(folder / "device").value_or(0)),
                                       .driver = link_name(folder / "driver")});
    if (const auto numa = read_number(folder / "numa_node"); numa >= 0) device.numa_node = numa;
    if (device.kind == "gpu") device.answers = answers(folder);
    if (device.kind != "nvswitch") read_link(folder, device);
  }
  return devices;
}

AmdGpu read_amd_gpu(const Path& root, const PciDevice& device) {
  const Path folder = devices_folder(root) / device.function;
  const std::string partition = read_attribute(folder / "current_compute_partition");
  AmdGpu gpu{.pci = device.address(),
             .name = read_attribute(folder / "product_name"),
             .serial = read_attribute(folder / "serial_number"),
             .vbios = read_attribute(folder / "vbios_version"),
             .memory_bytes = read_number(folder / "mem_info_vram_total"),
             .partitioned = !partition.empty() && partition != "SPX"};
  for (const std::string& file : names_in(folder / "ras")) {
    if (!file.ends_with("_err_count") && !file.starts_with("aca_")) continue;
    const auto counts = parse_ras_counts(read_attribute(folder / "ras" / file));
    if (counts) gpu.ras[replace_all(replace_all(file, "_err_count", ""), "aca_", "")] = *counts;
    gpu.ras_unreadable |= !counts;
  }
  return gpu;
}

}  // namespace shakedown::node
