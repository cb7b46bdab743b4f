#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Our drain reasons, which are how the nodes of a cluster count each other: "shakedown: TEXT [fatal, drill]".
namespace shakedown::health {

enum class DrainKind : std::uint8_t {
  /// Each of these two has a cap.
  kFault,
  kFatal,
  /// No check has passed since the boot.
  kBoot,
  /// A person asked for it.
  kOrdered,
};

struct DrainReason {
  std::string text;
  DrainKind kind = DrainKind::kFault;
  bool drill = false;
  /// Tells the replacement, which remembers nothing, that it may return once it is verified.
  bool replacing = false;
  bool operator==(const DrainReason&) const = default;
};

/// One printable line, short enough for Slurm's accounting to keep it whole.
std::string format_reason(const DrainReason& reason);

/// Nothing for another party's reason, which includes one of ours that a person has added to. What Slurm itself
/// appends, such as " : reboot issued", is passed over.
std::optional<DrainReason> parse_reason(std::string_view reason);

}  // namespace shakedown::health
