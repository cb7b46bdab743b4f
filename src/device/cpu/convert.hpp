#pragma once

#include "device/functors/matrix.hpp"

namespace shakedown::device::cpu {

/// Does what the functor does for these indices, a run of adjacent elements at a time: panels are packed in timed work.
void run_range(const Convert& convert, std::int64_t first, std::int64_t end);

}  // namespace shakedown::device::cpu
