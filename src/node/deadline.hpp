#pragma once

#include <functional>

namespace shakedown::node {

/// Runs `work` on a thread of its own, and says whether it returned in time. What it throws in time is thrown here.
/// Late work cannot be stopped and runs on, so it must own all that it touches.
[[nodiscard]] bool finishes_within(double deadline_s, std::function<void()> work);

}  // namespace shakedown::node
