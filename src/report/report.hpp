#pragma once

#include <string>

#include "judge/judgement.hpp"

// Renderers. Each shows a judgement and decides nothing.
namespace shakedown::report {

/// The verdict, the findings and the headline figures, for a terminal.
std::string to_terminal(const run::Run& run, const judge::Judgement& judgement);

/// The first `most` findings, each with its advice.
std::string findings_text(const std::vector<Finding>& findings, std::size_t most);

/// report.json.
std::string to_json(const run::Run& run, const judge::Judgement& judgement);

/// report.html: one file that makes no request and runs no script.
std::string to_html(const run::Run& run, const judge::Judgement& judgement);

/// A plan before it runs. `left_out` has the tests that the time budget drops.
std::string plan_to_terminal(const run::Plan& plan, const Strings& left_out, double expected_duration_s);
std::string plan_to_json(const run::Plan& plan, const Strings& left_out, double expected_duration_s);

}  // namespace shakedown::report
