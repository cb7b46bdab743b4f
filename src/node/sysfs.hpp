#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/files.hpp"
#include "core/text.hpp"

// The one-value files of /sys and /proc. Devices come and go while they are read, so nothing here throws.
namespace shakedown::node {

/// The file's first page, without white space around it. Empty when it cannot be read.
std::string read_attribute(const Path& file);

/// The file's number, in decimal or as 0x....
std::optional<std::int64_t> read_number(const Path& file);

/// The names in a folder, with mlx5_2 before mlx5_10. None when there is no such folder.
Strings names_in(const Path& folder);

/// The last name of a link's target, such as the driver of "device/driver". Empty when it is no link.
std::string link_name(const Path& link);

bool is_present(const Path& path);

/// The dddd:bb:dd.f of the PCI function behind a folder of /sys/class. Empty for a virtual device.
std::string pci_function_of(const Path& class_device);

}  // namespace shakedown::node
