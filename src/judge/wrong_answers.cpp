// Failed self-checks, and whom they can be held against.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "judge/checks.hpp"

namespace shakedown::judge {
namespace {

// The wrong answers of one part, or of one set of nodes that worked together.
struct Source {
  StandingResult first;
  NodeSet nodes;
  std::set<std::string> tests;

  // A part that is wrong by itself accounts for the wrong answers of any larger whole that it worked in.
  [[nodiscard]] bool explains(const Source& whole) const {
    const bool is_smaller =
        whole.nodes.size() > 1 || (whole.first.result->component.empty() && !first.result->component.empty());
    return nodes.size() == 1 && is_smaller && whole.nodes.contains(*nodes.begin());
  }

  [[nodiscard]] Finding finding(std::string advice) const {
    return {.check = "silent-corruption",
            .status = Status::kFail,
            .reason = sentence(fmt::format("{}: {}", first.attempt->test, first.result->reason)),
            .component = first.result->component,
            .advice = std::move(advice),
            .evidence = {{"test", first.attempt->test},
                         {"job_id", first.attempt->job_id},
                         {"wrong_in", join({tests.begin(), tests.end()}, ",")}},
            .simulated = first.result->simulated};
  }
};

std::string advice_for(const Source& source) {
  return source.first.result->component.starts_with("mount ")
             ? "This node read back other data than it wrote. The fault may be its own, or the file server's: ask the "
               "provider to check both."
             : "Keep work off this node, and ask for the part to be replaced. Then run `shakedown retest`.";
}

}  // namespace

Findings check_answers(const std::vector<StandingResult>& results) {
  std::map<std::pair<std::string, std::string>, Source> sources;
  for (const StandingResult& standing : results) {
    if (standing.result->status != Status::kFail) continue;
    const NodeSet nodes(standing.result->nodes.begin(), standing.result->nodes.end());
    const auto key = std::pair(compress_hostlist(nodes), standing.result->component);
    sources.emplace(key, Source{standing, nodes}).first->second.tests.insert(standing.attempt->test);
  }

  Findings findings;
  for (const auto& entry : sources) {
    const Source& source = entry.second;
    if (std::ranges::any_of(sources, [&](const auto& other) { return other.second.explains(source); })) continue;
    Source with_effects = source;
    for (const auto& other : sources) {
      if (source.explains(other.second))
        with_effects.tests.insert(other.second.tests.begin(), other.second.tests.end());
    }
    if (source.nodes.size() == 1) {
      findings.push_back(naming(source.nodes, with_effects.finding(advice_for(source))));
      continue;
    }
    // Wrong data may come from any node or link that took part, so the failure names none of them.
    findings.push_back(source.finding("Run the suite on each half of the nodes, to narrow it down."));
    findings.back().evidence["among"] = compress_hostlist(source.nodes);
    findings.push_back(
        naming(source.nodes, {.check = "fault-not-located",
                              .reason = "Data arrived wrong among these nodes, and no test shows which is at fault.",
                              .simulated = source.first.result->simulated}));
  }
  return findings;
}

}  // namespace shakedown::judge
