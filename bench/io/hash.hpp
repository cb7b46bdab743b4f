#pragma once

#include <cstdint>

#include "device/functors/elements.hpp"

namespace shakedown::bench::io {

inline std::uint64_t hash(std::uint64_t value) { return device::random_bits(value, 0); }

}  // namespace shakedown::bench::io
