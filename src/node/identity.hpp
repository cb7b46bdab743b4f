#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/files.hpp"

namespace shakedown::node {

/// Changes at each boot, and is the same for nodes that share one host. Empty when /proc does not say.
std::string boot_id();

/// Whether a device with these sysfs values is an NVIDIA GPU or an AMD compute GPU.
bool is_gpu(const std::string& vendor, const std::string& pci_class);

/// Whether sysfs shows an NVIDIA GPU or an AMD compute GPU, whatever their drivers say.
bool has_gpu_hardware(const Path& pci_devices = "/sys/bus/pci/devices");

/// Lower-case dddd:bb:dd, from any spelling of domain:bus:device[.function], such as NVML's 00000000:3B:00.0.
std::optional<std::string> normal_pci_address(std::string_view text);

}  // namespace shakedown::node
