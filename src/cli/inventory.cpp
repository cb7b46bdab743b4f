#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "cli/subcommand.hpp"
#include "cli/this_node.hpp"
#include "core/error.hpp"
#include "core/time.hpp"
#include "core/units.hpp"
#include "health/checks/encoding.hpp"
#include "health/checks/inventory_view.hpp"
#include "health/checks/pass.hpp"
#include "health/checks/settings.hpp"

namespace shakedown::cli {
namespace {

using health::InventoryRecord;

struct Selection {
  std::vector<InventoryRecord> records;
  NodeSet unpublished;
  /// A published inventory that is older than this no longer speaks for its node.
  double fresh_for_s = 0;
};

void complain(const std::string& message) { fmt::print(stderr, "shakedown: {}\n", printable(message)); }

Selection read_published(const health::CheckRequest& request, const Options& options) {
  if (!request.site.records_dir)
    throw RunError("shakedown.toml has no records_dir, so no node publishes its inventory");
  const health::CheckSettings settings = health::load_check_settings(request.config_file, request.node);
  NodeSet nodes = health::nodes_with_inventory(*request.site.records_dir);
  if (!options.given("all")) nodes = expand_hostlist(options.operands().front());
  if (nodes.empty() && !options.given("all")) throw InputError("NODES names no node");
  if (nodes.empty()) throw RunError("no node has published its inventory in " + request.site.records_dir->string());
  constexpr double kLeastFreshS = 900;
  Selection selection{.fresh_for_s = std::max(kLeastFreshS, 3 * settings.slow_interval_s)};
  for (const std::string& node : nodes) {
    std::optional<InventoryRecord> record;
    try {
      record = health::read_published_inventory(*request.site.records_dir, node, settings.drift_ignore);
    } catch (const InputError& error) {
      complain(error.what());
    }
    if (record) {
      record->node = node;
      selection.records.push_back(std::move(*record));
    } else {
      selection.unpublished.insert(node);
    }
  }
  return selection;
}

// Why the record may not show all that its node has now, or "".
std::string doubt_about(const InventoryRecord& record, const Selection& selection) {
  const double age_s = unix_time_s() - record.inventory.time_unix_s;
  if (selection.fresh_for_s > 0 && age_s > selection.fresh_for_s) {
    return fmt::format("its inventory is {} old", format_duration(age_s));
  }
  Strings unread(record.inventory.unread.begin(), record.inventory.unread.end());
  std::erase(unread, "firmware");
  return unread.empty() ? "" : "these could not all be listed: " + join(unread, ", ");
}

int accept(const health::CheckRequest& request, const Selection& selection, bool is_live) {
  bool accepted_all = selection.unpublished.empty();
  for (const InventoryRecord& record : selection.records) {
    if (const std::string doubt = doubt_about(record, selection); !doubt.empty()) {
      complain(fmt::format("{} keeps its baseline, because {}", record.node, doubt));
      accepted_all = false;
      continue;
    }
    health::Baseline baseline{record.inventory, true};
    // It must outrank the one before it, whatever the clock that accepted that said.
    baseline.time_unix_s = std::max(unix_time_s(), record.baseline ? record.baseline->time_unix_s + 1e-3 : 0);
    if (is_live) {
      health::accept_locally(health::open_checks_folder(request.site.spool_dir), baseline);
    } else {
      health::accept_for_node(*request.site.records_dir, record.node, baseline);
    }
    fmt::print("Accepted {} as it is now{}\n{}", printable(record.node),
               record.drift.empty() ? "." : ", with:", health::drift_text(record));
  }
  return accepted_all ? kExitGood : kExitNotAccepted;
}

int show_drift(const Selection& selection, bool as_json) {
  bool is_clean = selection.unpublished.empty();
  for (const InventoryRecord& record : selection.records) {
    const std::string doubt = record.baseline ? doubt_about(record, selection) : "it has no baseline that you can read";
    if (!doubt.empty()) complain(fmt::format("the drift of {} is unknown, because {}", record.node, doubt));
    is_clean &= doubt.empty() && record.drift.empty();
    if (!record.drift.empty()) fmt::print("{}", as_json ? to_json_line(record) + '\n' : health::drift_text(record));
  }
  if (is_clean && !as_json) fmt::print("No drift on {}.\n", count_of(selection.records.size(), "node"));
  return is_clean ? kExitGood : kExitNotAccepted;
}

int show_inventory(const Options& options) {
  const bool has_nodes = !options.operands().empty();
  if (has_nodes && options.given("all")) throw InputError("give NODES or --all, and not both");
  if (options.given("accept") && (options.given("drift") || options.given("json"))) {
    throw InputError("--accept goes with neither --drift nor --json");
  }
  const health::CheckRequest request = request_for_this_node(options);
  const bool is_live = !has_nodes && !options.given("all");
  const Selection selection =
      is_live ? Selection{{health::look_at_node(request).record}} : read_published(request, options);
  const bool is_plain = !options.given("accept") && !options.given("drift") && !options.given("json");
  if (!selection.unpublished.empty() && !is_plain) {
    complain("nothing readable is published for " + compress_hostlist(selection.unpublished));
  }
  if (options.given("accept")) return accept(request, selection, is_live);
  if (options.given("drift")) return show_drift(selection, options.given("json"));
  if (options.given("json")) {
    for (const InventoryRecord& record : selection.records) fmt::print("{}\n", to_json_line(record));
  } else if (selection.records.size() == 1 && selection.unpublished.empty() && !options.given("all")) {
    fmt::print("{}", health::inventory_text(selection.records.front()));
  } else {
    fmt::print("{}", health::cluster_text(selection.records, selection.unpublished, unix_time_s()));
  }
  return selection.unpublished.empty() ? kExitGood : kExitNotAccepted;
}

}  // namespace

Subcommand inventory_subcommand() {
  return {.name = "inventory",
          .operands = {"[NODES]"},
          .summary = "Show the GPUs, NICs, drives and firmware of this node, or what others have published.",
          .options = {{.name = "all", .help = "every node that has published"},
                      {.name = "drift", .help = "show only drift from the baseline, and exit with 1 if there is any"},
                      {.name = "accept", .help = "make what is there now the baseline; needs root"},
                      node_name_option(),
                      {.name = "json", .help = "print a JSON object for each node, one a line"}},
          .run = show_inventory};
}

}  // namespace shakedown::cli
