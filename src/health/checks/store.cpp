#include "health/checks/store.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/error.hpp"
#include "health/checks/encoding.hpp"
#include "node/sysfs.hpp"

namespace shakedown::health {
namespace {

constexpr const char* kShared = "inventory";
constexpr std::string_view kAcceptedSuffix = ".accepted.json";
constexpr std::size_t kMaxRecordBytes = std::size_t{16} << 20;

std::optional<Baseline> baseline_in(const hook::TrustedFolder& folder, const std::string& name) {
  const auto text = folder.read(name);
  return text ? baseline_in_record(*text, name) : std::nullopt;
}

// The folder above is never made here: it may be missing because its file system is not mounted.
hook::TrustedFolder open_shared(const Path& records_dir) {
  const mode_t mask = ::umask(022);
  try {
    hook::TrustedFolder folder = hook::TrustedFolder::open(records_dir).child(kShared, 0755);
    ::umask(mask);
    return folder;
  } catch (...) {
    ::umask(mask);
    throw;
  }
}

}  // namespace

hook::TrustedFolder open_checks_folder(const Path& spool_dir) {
  return hook::TrustedFolder::make(spool_dir).child("checks", 0700);
}

std::optional<Baseline> best_of(std::optional<Baseline> kept, std::optional<Baseline> other) {
  return other && (!kept || outranks(*other, *kept)) ? std::move(other) : std::move(kept);
}

std::optional<Baseline> read_local_baseline(const hook::TrustedFolder& checks_folder) {
  return best_of(baseline_in(checks_folder, "baseline.json"), baseline_in(checks_folder, "accepted.json"));
}

void write_local_baseline(const hook::TrustedFolder& checks_folder, const Baseline& baseline) {
  checks_folder.write("baseline.json", baseline_record(baseline) + '\n');
}

void accept_locally(const hook::TrustedFolder& checks_folder, const Baseline& baseline) {
  checks_folder.write("accepted.json", baseline_record(baseline) + '\n');
}

std::optional<Baseline> read_shared_baseline(const Path& records_dir, const std::string& node) {
  const hook::TrustedFolder records = hook::TrustedFolder::open(records_dir);
  if (!records.status(kShared)) return std::nullopt;
  const hook::TrustedFolder folder = records.child(kShared, 0755);
  return best_of(baseline_in(folder, node + ".json"), baseline_in(folder, node + std::string(kAcceptedSuffix)));
}

void publish_inventory(const Path& records_dir, const InventoryRecord& record) {
  open_shared(records_dir).write(record.node + ".json", to_json_line(record) + '\n', {.for_all = true});
}

void accept_for_node(const Path& records_dir, const std::string& node, const Baseline& baseline) {
  open_shared(records_dir)
      .write(node + std::string(kAcceptedSuffix), baseline_record(baseline) + '\n', {.for_all = true});
}

NodeSet nodes_with_inventory(const Path& records_dir) {
  if (::access(records_dir.c_str(), X_OK) != 0) throw_errno("cannot read " + records_dir.string());
  NodeSet nodes;
  for (const std::string& name : node::names_in(records_dir / kShared)) {
    if (name.ends_with(".json") && !name.ends_with(kAcceptedSuffix)) nodes.insert(Path(name).stem());
  }
  return nodes;
}

std::optional<InventoryRecord> read_published_inventory(const Path& records_dir, const std::string& node,
                                                        const Strings& drift_ignore) {
  const Path file = records_dir / kShared / (node + ".json");
  if (contains(node, "/") || !node::is_present(file)) return std::nullopt;
  InventoryRecord record = parse_inventory_record(read_file(file, kMaxRecordBytes), file.string());
  const Path accepted = records_dir / kShared / (node + std::string(kAcceptedSuffix));
  if (const auto text = try_read_file(accepted)) {
    record.baseline = best_of(record.baseline, baseline_in_record(*text, accepted.string()));
  }
  if (record.baseline) record.drift = drift_from(*record.baseline, record.inventory, drift_ignore);
  return record;
}

}  // namespace shakedown::health
