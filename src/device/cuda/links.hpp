#pragma once

#include <memory>

#include "device/cuda/gpu.hpp"
#include "device/links.hpp"

namespace shakedown::device::cuda {

/// Peers are reached through CUDA IPC, so each rank needs only its own GPU's context.
std::unique_ptr<Links> make_links(const Gpu& gpu, std::string pci);

}  // namespace shakedown::device::cuda
