#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "cli/event_rules.hpp"
#include "cli/subcommand.hpp"
#include "core/error.hpp"
#include "node/kernel_scan.hpp"
#include "report/event_view.hpp"

namespace shakedown::cli {
namespace {

constexpr int kPipeBytes = 1 << 20;

FileDescriptor open_log(const std::string& path) {
  if (path == "-") {
    if (::isatty(STDIN_FILENO) != 0)
      throw InputError("give a FILE, or a log on standard input: dmesg | shakedown scan");
    return FileDescriptor(::dup(STDIN_FILENO));
  }
  // /dev/kmsg has no end but the present.
  std::error_code ignored;
  const int flags = std::filesystem::is_character_file(path, ignored) && path != "/dev/stdin" ? O_NONBLOCK : 0;
  FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | flags));
  if (!file.is_open()) throw InputError(fmt::format("cannot read {}: {}", path, errno_text(errno)));
  return file;
}

int scan(const Options& options) {
  const std::string path = options.operands().empty() ? "-" : options.operands().front();
  const std::string name = path == "-" ? "standard input" : path;
  const FileDescriptor file = open_log(path);
  const FileDescriptor out(::dup(STDOUT_FILENO));
  // A pipe's usual 64 KiB would make us wait for its reader at each block. Anything else refuses this, which is
  // harmless.
  ::fcntl(out.get(), F_SETPIPE_SZ, kPipeBytes);
  const bool json = options.given("json");
  const analysis::EventRules rules = event_rules(options);
  report::ScanSummary summary;
  std::string lines;
  bool needs_drain = false;
  const auto take = [&](const node::FoundEvent& found) {
    const report::ScannedEvent scanned = {found.event, rules.rule_for(found.event), found.line, found.node, found.time};
    needs_drain = needs_drain || analysis::drains(scanned.rule.action);
    json ? report::append_event_json(lines, scanned) : summary.add(scanned);
  };
  const auto flush = [&] {
    write_all(out, lines, "standard output");
    lines.clear();
  };
  const node::ScanTotals totals = node::scan_log(file, name, take, flush);
  if (!json) lines = summary.text(name, totals.lines);
  flush();
  // A failed dmesg leaves an empty file, which must not pass for a clean log.
  if (json && totals.lines == 0) fmt::print(stderr, "shakedown: {} is empty\n", printable(name));
  if (totals.doubtful_lines > 0) {
    fmt::print(stderr,
               "shakedown: passed over an Xid's words on {} (the first is line {}), where the kernel's own "
               "message does not open with them.\n",
               count_of(totals.doubtful_lines, "line"), totals.first_doubtful_line);
  }
  return options.given("fail-on-fault") && (needs_drain || totals.lines == 0) ? kExitNotAccepted : kExitGood;
}

}  // namespace

Subcommand scan_subcommand() {
  return {
      .name = "scan",
      .operands = {"[FILE]"},
      .summary = "Explain the faults in saved dmesg, journal, syslog or pdsh output, or in standard input.",
      .options = {policy_option(),
                  {.name = "fail-on-fault", .help = "exit with 1 if a fault calls for a drain, or the log is empty"},
                  {.name = "json", .help = "print an event a line"}},
      .run = scan};
}

}  // namespace shakedown::cli
