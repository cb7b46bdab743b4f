#pragma once

#include <memory>
#include <string>

#include "core/job_record.hpp"
#include "core/site_config.hpp"

namespace shakedown::node {

/// What an ordinary user can see of this node. Nothing here throws or hangs: an unknown part carries its reason.
class Observer {
 public:
  /// Follows the site configuration and $SHAKEDOWN_NVML_LIBRARY. A test keeps it off the host's kernel log by setting
  /// $SHAKEDOWN_CONFIG to a file with `kernel_log = "/path/of/a/plain/file"`.
  Observer();
  explicit Observer(const SiteConfig& config);
  Observer(Observer&&) noexcept;
  Observer& operator=(Observer&&) noexcept;
  ~Observer();

  /// The visible GPUs, the topology, versions, and the events since construction.
  JobRecord snapshot(std::string phase);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace shakedown::node
