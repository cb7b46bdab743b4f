#include <fmt/core.h>

#include "cli/conclude.hpp"
#include "cli/subcommand.hpp"
#include "judge/judge.hpp"

namespace shakedown::cli {
namespace {

int write_report(const Options& options) {
  const run::RunFolder folder(options.operands().front());
  const auto contract = options.given("expected") ? std::optional<Path>(options.text("expected")) : std::nullopt;
  const judge::Thresholds thresholds = thresholds_for(folder, contract);
  if (is_abandoned(folder, load_begun(folder, run::Detail::kNoRecords))) close_round(folder);
  const run::Run run = folder.load(run::Detail::kAllRecords);
  const judge::Judgement judgement = judge::judge(run, thresholds);
  try {
    if (contract) write_file_atomically(folder.contract_values(), read_file(*contract));
    write_reports(folder, run, judgement);
  } catch (const RunError& error) {
    // A saved run is often read-only, and its verdict is still worth printing.
    fmt::print(stderr, "shakedown: the report files were left as they are: {}\n", printable(error.what()));
  }
  return show_verdict(folder, run, judgement, options.given("json"));
}

}  // namespace

Subcommand report_subcommand() {
  return {.name = "report",
          .operands = {"DIR"},
          .summary = "Judge a run folder, on any machine, and write report.json and report.html.",
          .options = {{.name = "expected",
                       .value_name = "FILE",
                       .help = "expected values to apply, now and whenever the run is judged again"},
                      {.name = "json", .help = "print report.json"}},
          .run = write_report};
}

}  // namespace shakedown::cli
