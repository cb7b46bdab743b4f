#include "health/guard/shared_folder.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "hook/trusted_folder.hpp"

namespace shakedown::health {
namespace {

using hook::TrustedFolder;

constexpr const char* kSwitchName = "off";
constexpr std::size_t kLargestStateBytes = std::size_t{16} << 20;

const std::string& file_name(const std::string& node) {
  if (node.empty() || node.starts_with('.') || contains(node, "/")) {
    throw InputError(fmt::format("'{}' cannot be a node's name", node));
  }
  return node;
}

Path state_path(const Path& records_dir, const std::string& node) {
  return records_dir / "health" / "nodes" / (file_name(node) + ".json");
}

// The records folder is never made here: a missing one may mean that its file system is not mounted.
TrustedFolder health_folder(const Path& records_dir) { return TrustedFolder::open(records_dir).child("health", 0755); }

TrustedFolder orders_folder(const Path& records_dir, const std::string& node) {
  return health_folder(records_dir).child("orders", 0700).child(file_name(node), 0700);
}

}  // namespace

void publish(const Path& records_dir, HealthState state) {
  state.checks_memory.clear();
  state.incidents.user_counts.clear();
  for (Incident& incident : state.incidents.list) {
    for (Symptom& symptom : incident.symptoms) symptom.text.clear();
  }
  for (GpuState& gpu : state.gpus) gpu.processes.reset();
  const TrustedFolder nodes = health_folder(records_dir).child("nodes", 0755);
  nodes.write(file_name(state.node) + ".json", to_json_line(state) + '\n', {.for_all = true});
}

std::optional<HealthState> read_published(const Path& records_dir, const std::string& node) {
  const Path path = state_path(records_dir, node);
  std::error_code ignored;
  if (status(path, ignored).type() == std::filesystem::file_type::not_found) return std::nullopt;
  return parse_health_state(read_file(path, kLargestStateBytes), path);
}

Strings published_nodes(const Path& records_dir) {
  Strings nodes;
  std::error_code error;
  for (std::filesystem::directory_iterator file(records_dir / "health" / "nodes", error), end; !error && file != end;
       file.increment(error)) {
    if (file->path().extension() == ".json") nodes.push_back(file->path().stem());
  }
  return nodes;
}

void send_order(const Path& records_dir, const std::string& node, const Order& order) {
  orders_folder(records_dir, node).write(order.id + ".json", to_json_line(order) + '\n');
}

std::vector<Order> waiting_orders(const Path& records_dir, const std::string& node) {
  const TrustedFolder folder = orders_folder(records_dir, node);
  Strings names = folder.names();
  std::ranges::sort(names);
  std::vector<Order> orders;
  for (const std::string& name : names) {
    const std::optional<std::string> text = name.starts_with('.') ? std::nullopt : folder.read(name);
    try {
      if (text) orders.push_back(parse_order(*text, name));
    } catch (const InputError& error) {
      folder.rename(name, "." + name + ".refused");
      throw RunError(fmt::format("an order was set aside: {}", error.what()));
    }
  }
  return orders;
}

void remove_order(const Path& records_dir, const std::string& node, const Order& order) {
  orders_folder(records_dir, node).remove(file_name(order.id) + ".json");
}

void switch_off(const Path& records_dir, bool off) {
  if (off) {
    health_folder(records_dir).write(kSwitchName, "`shakedown health on` removes this file.\n");
  } else {
    health_folder(records_dir).remove(kSwitchName);
  }
}

bool is_switched_off(const Path& records_dir) { return health_folder(records_dir).status(kSwitchName).has_value(); }

}  // namespace shakedown::health
