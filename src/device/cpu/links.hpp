#pragma once

#include <memory>

#include "device/links.hpp"

namespace shakedown::device::cpu {

/// A CPU's own memory is the host's, and its peers are the other ranks' memory.
std::unique_ptr<Links> make_links(Device& device);

}  // namespace shakedown::device::cpu
