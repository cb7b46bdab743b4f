#pragma once

#include <string>

#include "core/files.hpp"
#include "device/device.hpp"

// These read /proc and /sys under `root`.
namespace shakedown::device::cpu {

std::string processor_name(const Path& root = "/");

/// The host's memory, lowered to the tightest limit on this process's control group. Page cache counts as free.
MemoryInfo host_memory(const Path& root = "/");

/// 0 when the kernel does not say.
std::uint64_t last_level_cache_bytes(const Path& root = "/");

}  // namespace shakedown::device::cpu
