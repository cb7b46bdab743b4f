#include "health/checks/inventory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "health/checks/settings.hpp"

namespace shakedown::health {
namespace {

enum class Nature : std::uint8_t {
  kFixed,
  /// It changes in normal use.
  kPassing,
  /// A check of its own compares it with the best that was ever seen.
  kBestSeen,
  /// It comes up some time after the boot.
  kState,
};

Nature nature_of(const std::string& kind, const std::string& attribute) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, attribute) != names.end();
  };
  if (is_one_of({"usable", "pcie_width", "pcie_speed_gt_per_s", "nvlinks_active", "on_nvswitch", "fabric_ready",
                 "rate_bits_per_s"})) {
    return Nature::kBestSeen;
  }
  if (is_one_of({"up", "bonded"})) return Nature::kState;
  if (is_one_of({"index", "used_percent", "interface"}) || (kind == "drive" && attribute == "name")) {
    return Nature::kPassing;
  }
  return Nature::kFixed;
}

double magnitude(const Value& value) {
  return std::visit(
      [](const auto& scalar) {
        if constexpr (std::is_arithmetic_v<std::decay_t<decltype(scalar)>>) return static_cast<double>(scalar);
        return 0.0;
      },
      value);
}

bool differs(const std::string& attribute, const Value& was, const Value& now) {
  // What the kernel or the driver keeps for itself differs a little from boot to boot.
  if (attribute == "memory_bytes") return std::abs(magnitude(was) - magnitude(now)) > 0.01 * magnitude(was);
  return was != now;
}

void learn_attributes(Part& known, const Part& now, bool starting_up) {
  for (const auto& [name, value] : now.attributes) {
    Value& kept = known.attributes.try_emplace(name, value).first->second;
    const Nature nature = nature_of(now.kind, name);
    const bool may_rise = nature == Nature::kBestSeen || (starting_up && nature == Nature::kState);
    if (may_rise && magnitude(value) > magnitude(kept)) kept = value;
  }
}

}  // namespace

bool Part::flag(const std::string& name) const {
  const auto found = attributes.find(name);
  return found != attributes.end() && found->second == Value(true);
}

const Part* Inventory::find(std::string_view kind, std::string_view id) const {
  const auto found = std::ranges::find_if(parts, [&](const Part& part) { return part.kind == kind && part.id == id; });
  return found == parts.end() ? nullptr : &*found;
}

std::vector<const Part*> Inventory::of_kind(std::string_view kind) const {
  std::vector<const Part*> found;
  for (const Part& part : parts) {
    if (part.kind == kind) found.push_back(&part);
  }
  return found;
}

bool outranks(const Baseline& other, const Baseline& baseline) {
  if (other.accepted != baseline.accepted) return other.accepted;
  return other.accepted ? other.time_unix_s > baseline.time_unix_s : other.time_unix_s < baseline.time_unix_s;
}

void learn(Baseline& baseline, const Inventory& now, bool starting_up) {
  for (const Part& part : now.parts) {
    const auto known = std::ranges::find_if(
        baseline.parts, [&](const Part& other) { return other.kind == part.kind && other.id == part.id; });
    if (known != baseline.parts.end()) {
      learn_attributes(*known, part, starting_up);
    } else if (starting_up || baseline.unread.contains(part.kind)) {
      baseline.parts.push_back(part);
    }
  }
  std::erase_if(baseline.unread, [&](const std::string& kind) { return !now.unread.contains(kind); });
}

std::vector<Change> drift_from(const Inventory& baseline, const Inventory& now, const Strings& ignore) {
  std::vector<Change> changes;
  for (const Part& before : baseline.parts) {
    const Part* after = now.find(before.kind, before.id);
    if (after == nullptr) {
      if (!now.unread.contains(before.kind)) changes.push_back({before.kind, before.id, "present", true, false});
      continue;
    }
    for (const auto& [name, was] : before.attributes) {
      const auto found = after->attributes.find(name);
      const Nature nature = nature_of(before.kind, name);
      if (found == after->attributes.end() || nature == Nature::kPassing || nature == Nature::kBestSeen) continue;
      if (differs(name, was, found->second)) changes.push_back({before.kind, before.id, name, was, found->second});
    }
  }
  for (const Part& part : now.parts) {
    if (baseline.find(part.kind, part.id) == nullptr && !baseline.unread.contains(part.kind)) {
      changes.push_back({part.kind, part.id, "present", false, true});
    }
  }
  std::erase_if(changes,
                [&](const Change& change) { return matches_any(ignore, change.kind + '.' + change.attribute); });
  return changes;
}

std::string describe(const Change& change) {
  const std::string part(trim(change.kind + ' ' + change.id));
  const bool is_now = change.now == Value(true);
  if (change.attribute == "present") return part + (is_now ? " is new" : " is gone");
  if (change.attribute == "up") return part + (is_now ? " has come up" : " has gone down");
  return fmt::format("{}: {} was {}, is {}", part, change.attribute, to_text(change.was), to_text(change.now));
}

}  // namespace shakedown::health
