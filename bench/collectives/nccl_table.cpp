#include "bench/collectives/nccl_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "bench/harness/output.hpp"
#include "core/install_paths.hpp"

namespace shakedown::bench::collectives {
namespace {

/// With as many of two decimals as fit the column.
std::string fitted(double value, std::size_t width) {
  std::string text;
  for (int decimals = 2; decimals >= 0 && (text.empty() || text.size() > width); --decimals)
    text = fmt::format("{:{}.{}f}", value, width, decimals);
  return text;
}

/// A wrong answer has no value, but this table shows its time beside the count.
double time_of(const Result& result) {
  return result.value.value_or(number_field(result.context, "time_of_wrong_s").value_or(0));
}

std::string device_lines(const Stage& stage, const std::vector<Place>& places) {
  std::string text;
  for (std::size_t group = 0; group < stage.size(); ++group) {
    for (const int rank : stage[group].ranks) {
      const Place& place = places.at(static_cast<std::size_t>(rank));
      const auto is_neighbour = [&](const Place& other) { return other.node == place.node; };
      text +=
          fmt::format("#  Rank {:2} Group {:2} Pid {:6} on {:>10} device {:2} [{}] {}\n", rank, group, place.process,
                      printable(place.node), std::count_if(places.begin(), places.begin() + rank, is_neighbour),
                      place.component.starts_with("gpu ") ? place.component.substr(4) : "cpu", place.device);
    }
  }
  return text;
}

}  // namespace

std::string NcclTable::heading(const Settings& settings, const Stage& stage, const std::vector<Place>& places,
                               const std::string& backend, bool simulated) const {
  const Sweep& sweep = settings.sweep;
  std::string text = fmt::format("# shakedown-collectives version {} backend {}{}\n", version(), backend,
                                 simulated ? " SIMULATED: these figures describe no hardware" : "");
  text += fmt::format("# Collective test starting: {}_perf\n", what_.collective.name);
  text += fmt::format(
      "# nThread 1 nGpus 1 minBytes {} maxBytes {} step: {}({}) warmup iters: {} iters: {} agg iters: 1 "
      "validation: {} graph: 0\n",
      sweep.first_bytes, sweep.last_bytes, sweep.factor > 1 ? sweep.factor : sweep.step_bytes,
      sweep.factor > 1 ? "factor" : "bytes", settings.warmup_iterations, settings.iterations,
      settings.check_iterations);
  if (settings.blocking != Blocking::kNone) text += "# Blocking Enabled\n";
  if (settings.nvlink != Nvlink::kOn)
    text += fmt::format("# NVLink: {}\n", kNvlinkModes.at(static_cast<std::size_t>(settings.nvlink)).name);
  if (stage.size() > 1) text += fmt::format("# Each row is that of the slowest of {} groups\n", stage.size());
  text += "#\n# Using devices\n" + device_lines(stage, places) + "#\n";
  text += fmt::format("#{:62}out-of-place{:23}in-place\n", "", "");
  const auto titles = [](const Strings& first, const Strings& half) {
    const std::string repeated = fmt::format("  {:>7}  {:>6}  {:>6}  {:>6}", half[0], half[1], half[2], half[3]);
    return fmt::format("# {:>10}  {:>12}  {:>8}  {:>6}  {:>6}{}{}\n", first[0], first[1], first[2], first[3], first[4],
                       repeated, repeated);
  };
  return text + titles({"size", "count", "type", "redop", "root"}, {"time", "algbw", "busbw", "#wrong"}) +
         titles({"(B)", "(elements)", "", "", ""}, {"(us)", "(GB/s)", "(GB/s)", ""});
}

std::string NcclTable::row(const Records& records) {
  std::vector<Result> timed;
  std::set<std::string> remarks;
  for (const Result& result : records.results) {
    if (result.metric != "time") continue;
    if (time_of(result) > 0) timed.push_back(result);
    if (time_of(result) == 0 || result.status == Status::kFail) {
      remarks.insert(fmt::format("{} at {} B: {}", to_text(result.status), text_field(result.params, "bytes"),
                                 printable(result.reason)));
    }
  }
  std::string text;
  if (!timed.empty()) {
    const Result slowest = std::ranges::max(timed, {}, time_of);
    const Collective& collective = what_.collective;
    const auto bytes = static_cast<std::int64_t>(number_field(slowest.params, "bytes").value_or(0));
    const auto ranks = static_cast<std::int64_t>(number_field(slowest.params, "ranks").value_or(1));
    transport_ = text_field(slowest.context, "transport");
    text = fmt::format("{:12}  {:12}  {:>8}  {:>6}  {:6}", bytes,
                       bytes / element_bytes(what_.type) / (collective.is_chunked ? ranks : 1), nccl_name(what_.type),
                       collective.reduces ? what_.op.name : "none", collective.has_root ? what_.root : -1);
    text += half_row(timed, "out_of_place");
    text += half_row(timed, "in_place") + '\n';
  }
  for (const std::string& remark : remarks) text += "# " + remark + '\n';
  for (const Finding& finding : records.findings) text += "# " + for_people(finding) + '\n';
  return text;
}

std::string NcclTable::half_row(const std::vector<Result>& results, const std::string& placement) {
  const Result* slowest = nullptr;
  double wrong = 0;
  for (const Result& result : results) {
    if (text_field(result.params, "placement") != placement) continue;
    if (slowest == nullptr || time_of(result) > time_of(*slowest)) slowest = &result;
    wrong += number_field(result.context, "wrong_elements").value_or(0);
    failed_checks_ += result.status == Status::kFail ? 1 : 0;
  }
  if (slowest == nullptr) return fmt::format("  {0:>7}  {0:>6}  {0:>6}  {0:>6}", "N/A");
  const double algbw = number_field(slowest->params, "bytes").value_or(0) / time_of(*slowest);
  const int ranks = static_cast<int>(number_field(slowest->params, "ranks").value_or(1));
  busbw_bytes_per_s_.push_back(algbw * bus_factor(what_.collective.kind, ranks));
  return fmt::format("  {}  {}  {}  {:>6}", fitted(1e6 * time_of(*slowest), 7), fitted(algbw / 1e9, 6),
                     fitted(busbw_bytes_per_s_.back() / 1e9, 6),
                     slowest->context.contains("wrong_elements") ? fmt::format("{:g}", wrong) : "N/A");
}

std::string NcclTable::footer() const {
  std::string text;
  if (!busbw_bytes_per_s_.empty()) {
    text = fmt::format("# Transport            : {}\n# Out of bounds values : {} {}\n# Avg bus bandwidth    : {:g}\n",
                       printable(transport_), failed_checks_, failed_checks_ > 0 ? "FAILED" : "OK",
                       spread_of(busbw_bytes_per_s_).mean / 1e9);
  }
  return text + fmt::format("#\n# Collective test concluded: {}_perf\n", what_.collective.name);
}

}  // namespace shakedown::bench::collectives
