// The output of nccl-tests and rccl-tests, as results of the benchmark `collectives`.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "collector/import/import.hpp"
#include "collector/import/nccl_tests_shape.hpp"
#include "core/hostlist.hpp"
#include "core/units.hpp"

namespace shakedown::importer {
namespace nccl_tests {
namespace {

constexpr std::size_t kMostLinesNamed = 5;

std::string size_of(const Row& row) { return format_bytes(static_cast<std::uint64_t>(row.bytes)); }

/// Numbers the sweeps among rows that go back in size, as when two runs write to one file or a run has cycles.
class Sweeps {
 public:
  explicit Sweeps(std::int64_t& count) : count_(count) {}

  std::int64_t number_for(const Row& row) {
    auto& by_last_size = sweeps_[fmt::format("{} {} {}", row.type, row.op, row.root.value_or(-1))];
    // Sizes that were rounded down to 0 repeat within a sweep.
    auto next = row.bytes == 0 ? by_last_size.upper_bound(0) : by_last_size.lower_bound(row.bytes);
    std::int64_t number = 0;
    if (next == by_last_size.begin()) {
      number = ++count_;
    } else {
      number = (--next)->second;
      by_last_size.erase(next);
    }
    by_last_size.emplace(row.bytes, number);
    return number;
  }

 private:
  std::int64_t& count_;
  std::map<std::string, std::multimap<std::int64_t, std::int64_t>> sweeps_;
};

/// One run on its way into records.
class Conversion {
 public:
  Conversion(const Run& run, const Hints& hints, Imported& imported)
      : run_(run), hints_(hints), shape_(shape_of(run, hints)), imported_(imported) {}

  void convert(std::int64_t& sweeps_so_far) {
    blank_ = blank_result();
    check_fabric();
    Sweeps sweeps(sweeps_so_far);
    for (const Row& row : run_.rows) {
      const std::int64_t sweep = row.halves.empty() ? 0 : sweeps.number_for(row);
      for (std::size_t half = 0; half < row.halves.size(); ++half) add_results(row, half == 1, sweep);
    }
    check_answers();
    check_ending();
    check_figures();
    add_summary();
  }

 private:
  [[nodiscard]] std::string name() const { return shape_.collective.empty() ? "the run" : shape_.collective; }

  [[nodiscard]] Result blank_result() const {
    Result result{.benchmark = "collectives",
                  .nodes = shape_.nodes,
                  .backend = run_.backend.empty() ? "cuda" : run_.backend,
                  .simulated = run_.simulated,
                  .context = {{"source", std::string("nccl-tests")}}};
    if (contains(shape_.device, "AMD ")) result.backend = "rocm";
    const auto set = [](Fields& fields, const char* key, const std::string& text) {
      if (!text.empty()) fields[key] = text;
    };
    set(result.params, "collective", shape_.collective);
    set(result.params, "scope", shape_.scope);
    set(result.params, "nvlink", run_.nvlink);
    set(result.context, "device", shape_.device);
    set(result.context, "transport", run_.choices.describe());
    if (!run_.nccl_version.empty()) result.context["library"] = "NCCL " + run_.nccl_version;
    if (run_.is_blocking) result.params["blocking"] = std::int64_t{1};
    if (shape_.ranks > 0) result.params["ranks"] = shape_.ranks;
    if (shape_.domains > 0) result.context.insert({{"domains", shape_.domains}, {"domain_ranks", shape_.domain_ranks}});
    if (hints_.nic_bytes_per_s) result.context["nic_bytes_per_s"] = *hints_.nic_bytes_per_s;
    return result;
  }

  /// An old deviation is judged by the footer where there is one, since the tolerance went by type and ranks.
  [[nodiscard]] bool is_wrong(const Row& row, bool in_place) const {
    const Half& half = row.halves[in_place ? 1 : 0];
    if (half.wrong_elements) return *half.wrong_elements > 0;
    if (!half.deviation || run_.failed_checks == 0) return false;
    if (in_place && (shape_.collective.starts_with("alltoall") || shape_.collective == "sendrecv")) return false;
    return half.is_marked || *half.deviation >= (row.element_bytes <= 2 ? 0.5 : 1e-2);
  }

  [[nodiscard]] bool adds_up(const Half& half) const { return half.adds_up && busbw_follows(half, shape_); }

  void add_results(const Row& row, bool in_place, std::int64_t sweep) {
    const Half& half = row.halves[in_place ? 1 : 0];
    Result result = blank_;
    result.params.insert({{"bytes", row.bytes},
                          {"dtype", row.type},
                          {"placement", std::string(in_place ? "in_place" : "out_of_place")}});
    if (!row.op.empty() && shape_.collective != "sendrecv") result.params["op"] = row.op;
    if (row.root.value_or(-1) >= 0) result.params["root"] = row.root.value_or(0);
    result.context.insert({{"run", sweep}, {"line", static_cast<std::int64_t>(row.line)}});

    result.status = Status::kWarn;
    if (is_wrong(row, in_place)) {
      result.status = Status::kFail;
      result.reason = half.wrong_elements
                          ? fmt::format("wrong answer: {:.0f} elements arrived wrong", *half.wrong_elements)
                          : fmt::format("wrong answer: off by {:g}", half.deviation.value_or(0));
    } else if (row.bytes == 0) {
      result.status = Status::kSkip;
      result.reason = "the size was rounded down to nothing";
    } else if (shape_.ranks == 1) {
      result.reason = "one rank has nobody to communicate with";
    } else if (!adds_up(half)) {
      result.reason = "its size, time and bandwidths do not agree";
    } else if (!half.is_checked()) {
      result.reason = "the payload was not verified";
    } else {
      result.status = Status::kPass;
    }
    const auto add = [&](const char* metric, const char* unit, double value) {
      Result& added = imported_.results.emplace_back(result);
      added.metric = metric;
      added.unit = unit;
      if (result.status == Status::kPass || result.status == Status::kWarn) added.value = value;
    };
    if (!run_.columns.has_cpu_time) add("time", "s", half.time_s);
    add("algbw", "B/s", half.algbw_bytes_per_s);
    add("busbw", "B/s", half.busbw_bytes_per_s);
  }

  void add_finding(Finding finding, std::size_t line) {
    if (!finding.reason.ends_with('.')) finding.reason += '.';
    finding.evidence["line"] = static_cast<std::int64_t>(line);
    finding.simulated = run_.simulated;
    // Among several nodes, the fault may lie in any of them or between them.
    if (shape_.nodes.size() == 1) finding.node = shape_.nodes.front();
    if (shape_.nodes.size() > 1)
      finding.evidence["among"] = compress_hostlist({shape_.nodes.begin(), shape_.nodes.end()});
    imported_.findings.push_back(std::move(finding));
  }

  void check_fabric() {
    analysis::NcclChoices choices = run_.choices;
    if (shape_.spans_nodes && choices.has_sockets_as_network() && !choices.uses(analysis::NcclPath::kMultiNodeNvlink))
      choices.paths.insert(analysis::NcclPath::kNetwork);
    analysis::FabricExpected expected{
        .rdma = hints_.nic_bytes_per_s ? "the GPUs have NICs of their own" : "GPU clusters usually have RDMA",
        .rdma_is_certain = hints_.nic_bytes_per_s.has_value(),
        .nvlink_only = hints_.ranks_per_domain && shape_.domains == 1,
        .spans_nodes = shape_.spans_nodes};
    if (!run_.plugin_asked.empty() && run_.plugin_asked != "none")
      expected.plugin = "NCCL_NET_PLUGIN is " + printable(run_.plugin_asked);
    for (Finding& finding : analysis::check_fabric(choices, expected)) {
      if (finding.check == analysis::kWrongFabric) blank_.context["wrong_fabric"] = true;
      add_finding(std::move(finding), run_.first_line);
    }
  }

  void check_answers() {
    std::vector<const Row*> wrong;
    for (const Row& row : run_.rows) {
      if ((!row.halves.empty() && is_wrong(row, false)) || (row.halves.size() > 1 && is_wrong(row, true)))
        wrong.push_back(&row);
    }
    if (wrong.empty() && run_.failed_checks.value_or(0) == 0) return;
    const std::string where =
        wrong.empty() ? "in rows that are not shown"
                      : fmt::format("at {}{}", size_of(*wrong.front()),
                                    wrong.size() > 1 ? " and in " + count_of(wrong.size() - 1, "other row") : "");
    add_finding({.check = "silent-corruption",
                 .status = Status::kFail,
                 .reason = fmt::format("Data arrived wrong in {}, {}", name(), where),
                 .advice = "Keep work off these nodes, and run the test on each half of them to narrow it down."},
                wrong.empty() ? run_.first_line : wrong.front()->line);
  }

  void check_ending() {
    const Row* last = run_.rows.empty() ? nullptr : &run_.rows.back();
    const bool ends_in_a_row = last != nullptr && last->halves.empty() && !run_.failed_checks;
    const std::string place = ends_in_a_row ? " at " + size_of(*last) : "";
    const std::size_t line = last == nullptr ? run_.first_line : last->line;
    const std::string warning = run_.warning.empty() ? "" : ". Its last warning: " + run_.warning;
    if (!run_.failure.empty() && !run_.failed_checks) {
      const bool timed_out = run_.failure.starts_with("Test timeout");
      add_finding({.check = timed_out ? "collective-hangs-at-size" : "benchmark-error",
                   .status = Status::kError,
                   .reason = fmt::format("nccl-tests broke off in {}{}: {}{}", name(), place, run_.failure, warning),
                   .advice = "Ask for the whole output with NCCL_DEBUG=INFO, and for the nodes' kernel logs."},
                  line);
    } else if (std::ranges::all_of(run_.rows, [](const Row& row) { return row.halves.empty(); })) {
      add_finding({.check = ends_in_a_row ? "collective-hangs-at-size" : "task-no-result",
                   .status = Status::kError,
                   .reason = fmt::format("No row of {} is whole: it hung or died{}, or the text was cut{}", name(),
                                         place, warning),
                   .advice = "Ask for the whole output with NCCL_DEBUG=INFO."},
                  line);
    } else if (ends_in_a_row) {
      add_finding({.check = "collective-hangs-at-size",
                   .status = Status::kWarn,
                   .reason = fmt::format("The text ends within a row: {} hung{}, or the text was cut there{}", name(),
                                         place, warning)},
                  line);
    }
  }

  /// One finding for all the rows that `test` picks.
  template <typename Test>
  void check_rows(const Test& test, Finding finding) {
    Strings lines;
    std::size_t first = 0;
    for (const Row& row : run_.rows) {
      if (!test(row)) continue;
      if (lines.empty()) first = row.line;
      lines.push_back(std::to_string(row.line));
    }
    if (lines.empty()) return;
    const std::size_t count = lines.size();
    lines.resize(std::min(count, kMostLinesNamed));
    finding.reason += fmt::format(" (line{} {}{})", count > 1 ? "s" : "", join(lines, ", "),
                                  count > lines.size() ? fmt::format(" and {} more", count - lines.size()) : "");
    add_finding(std::move(finding), first);
  }

  void check_figures() {
    if (shape_.ranks == 1 && !run_.rows.empty()) {
      add_finding({.check = "one-rank",
                   .status = Status::kError,
                   .reason = fmt::format("This run of one rank says nothing of any network or NVLink{}",
                                         run_.repeats_a_rank ? ": each process ran alone" : ""),
                   .advice = "Ask for a run with -g 8 on one node, or under MPI from a build with MPI=1."},
                  run_.first_line);
    }
    const auto is_cut = [this](const Row& row) {
      const bool is_told = row.halves.empty() && &row == &run_.rows.back() && !run_.failed_checks;
      const bool has_no_in_place = !run_.backend.empty() && row.halves.size() == 1;
      return row.halves.size() < 2 && !is_told && !has_no_in_place;
    };
    check_rows(is_cut, {.check = "records-damaged",
                        .status = Status::kWarn,
                        .reason = "Some rows are cut or garbled, and only their whole halves were read"});
    check_rows(
        [this](const Row& row) {
          return !std::ranges::all_of(row.halves, [this](const Half& half) { return adds_up(half); });
        },
        {.check = "figures-disagree",
         .status = Status::kWarn,
         .reason = "The bandwidths do not follow from the size and the time, as they do in nccl-tests",
         .advice = "Ask for the output as it was printed."});
    const auto is_checked = [](const Row& row) { return row.halves.empty() || row.halves.front().is_checked(); };
    if (!std::ranges::all_of(run_.rows, is_checked)) {
      add_finding({.check = "measurement-doubtful",
                   .status = Status::kWarn,
                   .reason = fmt::format("The payload of {} was not verified (-c 0)", name())},
                  run_.first_line);
    }
  }

  void add_summary() {
    std::vector<Row> rows = run_.rows;
    std::erase_if(rows, [](const Row& row) { return row.halves.empty(); });
    const auto or_unknown = [](const std::string& text) { return text.empty() ? "?" : text; };
    Strings line{std::to_string(rows.empty() ? run_.first_line : rows.front().line),
                 or_unknown(shape_.collective),
                 shape_.ranks > 0 ? std::to_string(shape_.ranks) : "?",
                 shape_.nodes.empty() ? "?" : std::to_string(shape_.nodes.size()),
                 or_unknown(shape_.device),
                 std::to_string(rows.size())};
    if (!rows.empty()) {
      const auto [least, most] = std::ranges::minmax(rows, {}, &Row::bytes);
      const Row best = std::ranges::max(rows, {}, [](const Row& row) { return row.halves.front().busbw_bytes_per_s; });
      line.push_back(least.bytes == most.bytes ? size_of(most) : size_of(least) + " to " + size_of(most));
      line.push_back(fmt::format("{} at {}{}", format_quantity(best.halves.front().busbw_bytes_per_s, "B/s"),
                                 size_of(best), run_.simulated ? " (simulated)" : ""));
    }
    line.resize(imported_.summary.front().size(), "-");
    imported_.summary.push_back(std::move(line));
  }

  const Run& run_;
  const Hints& hints_;
  Shape shape_;
  Imported& imported_;
  Result blank_;
};

std::optional<Imported> read(std::string_view text, const Hints& hints) {
  const std::vector<Run> runs = read_runs(text);
  if (runs.empty()) return std::nullopt;
  Imported imported{.summary = {{"Line", "Collective", "Ranks", "Nodes", "GPU", "Rows", "Sizes", "Peak busbw"}}};
  std::int64_t sweeps = 0;
  for (const Run& run : runs) Conversion(run, hints, imported).convert(sweeps);
  return imported;
}

}  // namespace
}  // namespace nccl_tests

Format nccl_tests_format() {
  return {.name = "the text that nccl-tests or rccl-tests prints", .read = nccl_tests::read};
}

}  // namespace shakedown::importer
