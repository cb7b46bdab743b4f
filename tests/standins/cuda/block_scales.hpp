#pragma once

#include <cstdint>
#include <vector>

#include "tests/standins/cuda/memory.hpp"

// MXFP8 and NVFP4 operands, read as cuBLAS's manual describes them. Nothing here is shared with the code that writes
// them, so that a slip in either shows as a wrong answer.
namespace shakedown::standin {

/// `lines` has K along its rows.
Range range_of_scales(const device::Matrix& lines, const void* scales);

/// The values with their scales applied, as a row-major matrix in `memory`. Refuses padding that is not zero.
device::Matrix dequantised(const device::Matrix& lines, const void* scales, std::vector<float>& memory);

}  // namespace shakedown::standin
