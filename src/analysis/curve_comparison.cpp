#include "analysis/curve_comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/hostlist.hpp"
#include "core/units.hpp"

namespace shakedown::analysis {
namespace {

using Findings = std::vector<Finding>;

/// Between two domains a tree sends half of what a ring does, and NVLink sets the pace: H100s give 487 GB/s on two
/// nodes, and about 360 on many.
constexpr double kTwoDomainDiscount = 0.74;
/// Groups' largest sizes differ a little when their ranks do.
constexpr double kLeastShareOfSize = 0.9;

double top_busbw(const Curve* curve) { return curve->top().busbw_bytes_per_s; }

NodeSet nodes_of(const CurveFamily& curves) {
  NodeSet nodes;
  for (const Curve* curve : curves) nodes.insert(curve->largest->nodes.begin(), curve->largest->nodes.end());
  return nodes;
}

/// Holds the nodes responsible only when the finding sets them apart. A fault that shows among all of a cluster's nodes
/// may lie in any one of them, or between them.
Finding placed(Finding finding, const CurveFamily& affected, bool sets_them_apart) {
  const NodeSet nodes = nodes_of(affected);
  const Curve& first = *affected.front();
  if (!sets_them_apart) {
    if (!nodes.empty()) finding.evidence["among"] = compress_hostlist(nodes);
  } else if (nodes.size() == 1) {
    finding.node = *nodes.begin();
  } else {
    finding.nodes = {nodes.begin(), nodes.end()};
  }
  if (affected.size() == 1) finding.component = first.largest->component;
  if (!first.test.empty()) finding.evidence["test"] = first.test;
  return finding;
}

using CurveCheck = std::optional<Finding> (*)(const Curve&, const CurveLimits&);

/// One finding for each status, in the words of the worst group.
Findings check_each(const CurveFamily& family, CurveCheck check, const CurveLimits& limits) {
  std::map<Status, std::pair<Finding, CurveFamily>> by_status;
  for (const Curve* curve : family) {
    const std::optional<Finding> finding = check(*curve, limits);
    if (!finding) continue;
    auto& [worst, affected] = by_status[finding->status];
    if (affected.empty() || number_field(finding->evidence, "ratio") < number_field(worst.evidence, "ratio"))
      worst = *finding;
    affected.push_back(curve);
  }
  Findings findings;
  for (auto& entry : by_status) {
    auto& [worst, affected] = entry.second;
    if (affected.size() > 1)
      worst.reason += fmt::format(" That is the worst of {} of the {} groups.", affected.size(), family.size());
    // Between domains, the fault may lie in a switch and in none of the nodes.
    const bool is_within_a_part = affected.front()->largest->nodes.size() == 1 || affected.front()->scope == "domain";
    findings.push_back(placed(worst, affected, is_within_a_part));
  }
  return findings;
}

/// Bus bandwidth over the part of it that healthy worlds of any size share.
double size_factor(const Curve& curve) {
  if (curve.collective == "alltoall") return (curve.ranks - 1.0) / (curve.ranks - curve.domain_ranks);
  return 1;
}

bool shows_the_network(const Curve& curve) {
  return curve.fidelity != Fidelity::kNone && curve.domains > 1 && curve.ranks > curve.domain_ranks &&
         is_saturated(curve);
}

std::optional<Finding> check_scaling(const CurveFamily& family, const CurveLimits& limits) {
  const std::vector<ScalingStep> steps = scaling_of(family, limits);
  const Status worst = std::ranges::max(steps, {}, &ScalingStep::status).status;
  if (worst == Status::kPass) return std::nullopt;
  const ScalingStep& step = *std::ranges::find(steps, worst, &ScalingStep::status);
  const double predicted = step.predicted_bytes_per_s.value_or(0);
  const double busbw = top_busbw(step.typical);
  return placed(
      {.check = "poor-scaling",
       .status = worst,
       .reason = fmt::format("{} gives {}, {:.0f}% of the {} that {} ranks predict.", step.typical->title(),
                             format_quantity(busbw, "B/s"), 100 * busbw / predicted, format_quantity(predicted, "B/s"),
                             step.predicted_from_ranks),
       .advice = "If a smaller group is also slow, mend that first. Otherwise the world has outgrown a switch here: "
                 "ask about the spine's oversubscription, adaptive routing and congestion control.",
       .evidence = {{"ranks", std::int64_t{step.ranks}}, {"value", busbw}, {"predicted", predicted}}},
      {step.typical}, false);
}

struct GroupKind {
  const char* check;
  const char* noun;
  const char* advice;
};

GroupKind kind_of_group(const std::string& scope) {
  if (scope == "domain") {
    return {"nvlink-slow-rack", "rack",
            "Ask the provider to check this rack's power settings, its NVLink switch trays and its cables."};
  }
  if (scope == "rail" || scope == "cross-domain") {
    return {"slow-rail", "rail", "One slow NIC or link slows a whole rail. Run shakedown-rails to find it."};
  }
  return {"slow-group", "group",
          "One slow node, NIC or leaf switch slows its whole group. Run shakedown-rails on these nodes."};
}

/// The groups of several nodes that can be held against each other. Single nodes are compared as parts.
CurveFamily comparable(CurveFamily family) {
  std::erase_if(family, [](const Curve* curve) {
    return curve->largest->nodes.size() < 2 || curve->fidelity == Fidelity::kNone;
  });
  if (family.empty()) return family;
  const auto size = [](const Curve* curve) { return static_cast<double>(curve->top().bytes); };
  const double most_bytes = size(std::ranges::max(family, {}, size));
  const int most_ranks = std::ranges::max(family, {}, &Curve::ranks)->ranks;
  std::erase_if(family, [&](const Curve* curve) {
    return size(curve) < kLeastShareOfSize * most_bytes || 2 * curve->ranks <= most_ranks ||
           (curve->scope == "domain" && curve->ranks != most_ranks && !is_saturated(*curve));
  });
  return family;
}

/// `explained` holds the nodes of smaller groups that were slow. A group that has one of them is no news.
Findings check_groups(const CurveFamily& family, const CurveLimits& limits, NodeSet& explained) {
  const CurveFamily groups = comparable(family);
  Findings findings;
  for (const Curve* group : groups) {
    std::vector<double> others;
    for (const Curve* other : groups) {
      const bool is_same_part =
          other->largest->nodes == group->largest->nodes && other->largest->component == group->largest->component;
      // A block that lies across two racks has only the NICs of its smaller side between them.
      const bool is_alike =
          other->domains == group->domains && (group->domains == 1 || other->domain_ranks == group->domain_ranks);
      if (is_alike && !is_same_part) others.push_back(top_busbw(other));
    }
    if (others.empty()) continue;
    const double usual = median(others);
    // Its best sample, so that a passing disturbance accuses nobody.
    const double best = group->largest->spread ? group->largest->spread->max : top_busbw(group);
    const double ratio = usual > 0 ? best / usual : 1;
    Status status = limits.group.status_of(ratio);
    if (status == Status::kPass || (group->fidelity == Fidelity::kCoarse && ratio >= kGrossRatio)) continue;
    // Only a rack's links are all its own. And of two racks, either could be the odd one.
    if (group->scope != "domain" || (others.size() == 1 && ratio >= kGrossRatio)) status = Status::kWarn;
    const NodeSet nodes = nodes_of({group});
    const bool has_own_nodes = group->largest->component.empty() || group->scope == "domain";
    if (has_own_nodes && !(nodes & explained).empty()) continue;
    if (has_own_nodes) explained = explained | nodes;
    const GroupKind kind = kind_of_group(group->scope);
    findings.push_back(placed(
        {.check = kind.check,
         .status = status,
         .reason =
             fmt::format("{} gives {} in this {}, {:.0f}% of the median of {} ({}).", group->title(),
                         format_quantity(top_busbw(group), "B/s"), kind.noun, 100 * top_busbw(group) / usual,
                         count_of(others.size(), std::string("other ") + kind.noun), format_quantity(usual, "B/s")),
         .advice = kind.advice,
         .evidence = {{"value", top_busbw(group)}, {"peer_median", usual}}},
        {group}, has_own_nodes));
  }
  return findings;
}

std::map<int, CurveFamily> by_ranks(const CurveFamily& family) {
  std::map<int, CurveFamily> groups;
  for (const Curve* curve : family) groups[curve->ranks].push_back(curve);
  return groups;
}

}  // namespace

std::vector<ScalingStep> scaling_of(const CurveFamily& family, const CurveLimits& limits) {
  std::vector<ScalingStep> steps;
  double best_shared = 0;
  int best_ranks = 0;
  for (auto& [ranks, groups] : by_ranks(family)) {
    // The faster of two in the middle, so that one slow group of two is not taken for the rule.
    std::ranges::sort(groups, {}, top_busbw);
    const Curve& typical = *groups[groups.size() / 2];
    ScalingStep& step = steps.emplace_back(ScalingStep{.ranks = ranks, .typical = &typical});
    if (!shows_the_network(typical)) continue;
    const double shared = top_busbw(&typical) / size_factor(typical);
    if (best_shared > 0) {
      step.predicted_bytes_per_s = best_shared * size_factor(typical);
      step.predicted_from_ranks = best_ranks;
      const double ratio = shared / best_shared;
      if (typical.fidelity == Fidelity::kFine || ratio < kGrossRatio) step.status = limits.scaling.status_of(ratio);
    }
    const bool is_flattered = typical.domains == 2 && typical.collective != "alltoall";
    if (const double promise = shared * (is_flattered ? kTwoDomainDiscount : 1); promise > best_shared) {
      best_shared = promise;
      best_ranks = ranks;
    }
  }
  return steps;
}

std::vector<Finding> read_curves(const std::vector<Curve>& curves, const CurveLimits& limits) {
  Findings findings;
  const auto add = [&findings](const Findings& more) { findings.insert(findings.end(), more.begin(), more.end()); };
  for (const CurveFamily& family : families_of(curves, true)) {
    NodeSet explained;
    // Racks are compared even when some lack a tray or two.
    const bool are_racks = family.front()->scope == "domain";
    if (are_racks) add(check_groups(family, limits, explained));
    for (const auto& entry : by_ranks(family)) {
      if (!are_racks) add(check_groups(entry.second, limits, explained));
      for (const CurveCheck check : {check_links, check_dips, check_small_messages})
        add(check_each(entry.second, check, limits));
    }
    if (auto finding = check_scaling(family, limits)) findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace shakedown::analysis
