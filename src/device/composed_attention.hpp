#pragma once

#include <memory>

#include "device/device.hpp"

namespace shakedown::device {

/// Attention as two GEMMs and a softmax for each head. It is not fused: one head's scores pass through memory, in
/// `score_order`, and the causal mask saves no work.
std::unique_ptr<AttentionPlan> compose_attention(Device& device, const Attention& attention, Order score_order,
                                                 Stream& stream);

}  // namespace shakedown::device
