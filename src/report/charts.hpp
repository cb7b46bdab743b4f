#pragma once

#include "judge/judgement.hpp"
#include "report/markup.hpp"

namespace shakedown::report {

/// A figure for each series with several parts, and for each sweep of message sizes. Inline SVG.
Markup charts(const judge::Judgement& judgement);

}  // namespace shakedown::report
