#pragma once

#include <string>
#include <vector>

#include "judge/judgement.hpp"
#include "report/markup.hpp"

// How gemm, membw and hpl-mxp show in the report, beyond their headline figures.
namespace shakedown::report {

/// Whether the series is one of several figures of a compute test, which share one column and one heat map.
bool is_one_of_several(const judge::Series& series, const judge::Judgement& judgement);

/// The point over what its peers reach, or else over its expected value. 1 when it has neither.
double share_of_usual(const judge::Point& point, const judge::Series& series);

/// A heat map of nodes by GPUs for each test, and the matrix of copies between GPUs on the worst nodes.
Markup device_maps(const judge::Judgement& judgement);

/// Each has a row of headings, and then medians over the parts: of grouped GEMM by batch size, and of each solve's
/// phases.
std::vector<Strings> grouped_gemm_table(const judge::Judgement& judgement);
std::vector<Strings> solve_table(const judge::Judgement& judgement);

}  // namespace shakedown::report
