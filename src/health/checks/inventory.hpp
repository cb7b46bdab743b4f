#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/fields.hpp"
#include "core/text.hpp"

// What a node is made of, what it should be made of, and the difference. docs/inventory.md lists the attributes.
namespace shakedown::health {

struct PartKind {
  const char* name;
  /// Its list's key in JSON.
  const char* plural;
};

inline constexpr std::array<PartKind, 8> kPartKinds{{{"host", "host"},
                                                     {"gpu", "gpus"},
                                                     {"nvswitch", "nvswitches"},
                                                     {"nic", "nics"},
                                                     {"port", "ports"},
                                                     {"drive", "drives"},
                                                     {"mount", "mounts"},
                                                     {"firmware", "firmware"}}};

struct Part {
  std::string kind;
  /// Its place, which stays when a part is swapped or renamed: a PCI address, or a mount's path.
  std::string id;
  /// Only those that are known.
  Fields attributes;

  [[nodiscard]] std::string text(const std::string& name) const { return text_field(attributes, name); }
  [[nodiscard]] std::optional<double> number(const std::string& name) const { return number_field(attributes, name); }
  [[nodiscard]] bool flag(const std::string& name) const;
  bool operator==(const Part&) const = default;
};

struct Inventory {
  double time_unix_s = 0;
  bool simulated = false;
  std::vector<Part> parts;
  /// The kinds of part that could not all be listed.
  std::set<std::string> unread;

  [[nodiscard]] const Part* find(std::string_view kind, std::string_view id) const;
  [[nodiscard]] std::vector<const Part*> of_kind(std::string_view kind) const;
  bool operator==(const Inventory&) const = default;
};

struct Baseline : Inventory {
  /// By an operator. Otherwise it is what was first seen.
  bool accepted = false;
  bool operator==(const Baseline&) const = default;
};

/// Whether `other` replaces `baseline`: the latest that was accepted counts, or else the earliest that was seen.
bool outranks(const Baseline& other, const Baseline& baseline);

/// Adds what the baseline could not know, and links that have become better. While the node is still `starting_up`,
/// also the parts, ports and mounts that have come up since. It never lowers an expectation.
void learn(Baseline& baseline, const Inventory& now, bool starting_up);

struct Change {
  std::string kind;
  std::string id;
  /// "present" for a part that has come or gone.
  std::string attribute;
  Value was;
  Value now;
  bool operator==(const Change&) const = default;
};

/// `ignore` holds patterns of KIND.ATTRIBUTE. What could not be read is no change.
std::vector<Change> drift_from(const Inventory& baseline, const Inventory& now, const Strings& ignore);

/// Such as "gpu 0000:3b:00 is gone" or "host: bios was 1.2, is 1.3".
std::string describe(const Change& change);

}  // namespace shakedown::health
