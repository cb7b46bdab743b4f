#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/files.hpp"
#include "core/job_record.hpp"

namespace shakedown::node {

/// Xids as NVML reports them, from the moment of construction. They have a code, a PCI address and perhaps a MIG
/// slice, but no process, and most are in the kernel log as well.
///
/// Any call can hang in the driver, NVML takes tens of megabytes, and a GPU cannot be reset while this is open. So use
/// it in a child process, and end the child before a reset.
class NvmlEvents {
 public:
  /// Throws RunError when NVML is of no use, or no GPU offers events. `root` stands for /.
  explicit NvmlEvents(const std::string& library, const Path& root = "/");
  ~NvmlEvents();

  /// Waits for an event, and returns it with any others that are queued. It can return none before the timeout.
  /// Throws RunError when NVML can wait no more, as after a GPU is lost.
  std::vector<KernelEvent> wait(double timeout_s);

  [[nodiscard]] bool is_simulated() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace shakedown::node
