#pragma once

#include <functional>
#include <stdexcept>
#include <string>

#include "core/records.hpp"

namespace shakedown::bench {

/// A self-check failed.
struct WrongAnswer : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// This machine lacks what the measurement needs, and that is no fault.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// One rank's way through a measurement. After a step fails the later ones are passed over, so the rank still meets
/// the others at each barrier between steps, and they are still measured.
struct Attempt {
  Status status = Status::kPass;
  std::string reason;

  /// WrongAnswer becomes `fail`, Unsupported `skip`, and RunError or a lack of memory `error`.
  /// A step must not wait for other ranks.
  void step(const std::function<void()>& work);
  [[nodiscard]] bool is_valid() const { return status == Status::kPass || status == Status::kWarn; }
  /// Gives `result` this outcome, and a value only if the measurement is valid.
  [[nodiscard]] Result conclude(Result result, std::optional<double> value = {},
                                std::optional<Spread> spread = {}) const;
};

}  // namespace shakedown::bench
