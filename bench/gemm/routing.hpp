#pragma once

#include <cstdint>
#include <vector>

#include "analysis/model.hpp"

namespace shakedown::bench::gemm {

/// The rows that each of a device's `held` experts gets from a batch of `tokens`, most first. Their total is the
/// device's fair share however they are routed, and at least 1. Skewed routing follows Zipf's law: the i-th expert gets
/// 1/i as many as the first would, except that none gets a token twice.
std::vector<std::int64_t> route(const analysis::ModelExperts& experts, std::int64_t held, std::int64_t tokens,
                                bool skewed);

}  // namespace shakedown::bench::gemm
