#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/records.hpp"

// What the checks tell the policy. A check measures and proposes; whether the node is drained is not its decision.
namespace shakedown::health {

/// What clears a fault, from the mildest. Of two remedies for one node, the stronger wins.
enum class Remedy : std::uint8_t {
  /// Nothing that the guard can do. The fault clears when its check passes again, as when a mount comes back.
  kWait,
  kResetGpu,
  kReboot,
  kReplace,
  /// Only a person may release it.
  kQuarantine,
};

/// One check's word on one part.
struct CheckResult {
  /// Such as "gpu-count-short".
  std::string check;
  /// Such as "gpu 0000:3b:00", "nic mlx5_0:1" or "mount /shared". Empty for the node as a whole.
  std::string part;
  /// kFail is evidence against the part. kError means that the check could not tell, which is never a fault of the
  /// node and never a pass. kSkip means that it does not apply here.
  Status status = Status::kError;
  std::string reason;
  Remedy remedy = Remedy::kWait;
  /// Broken hardware, which has the higher of the cluster's caps on drains.
  bool fatal = false;
  /// One failure proves little: it counts when it repeats, and clears after repeated passes.
  bool soft = false;
  double time_unix_s = 0;
  bool simulated = false;
  bool operator==(const CheckResult&) const = default;
};

using CheckResults = std::vector<CheckResult>;

}  // namespace shakedown::health
