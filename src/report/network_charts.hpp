#pragma once

#include "judge/network_view.hpp"
#include "report/markup.hpp"

namespace shakedown::report {

/// Figures for the report's grid: pair heat maps, bandwidth over the size of the world, and over that of the message.
Markup network_charts(const judge::NetworkView& network);

}  // namespace shakedown::report
