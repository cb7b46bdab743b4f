#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace shakedown::device {

/// The host's NUMA nodes. What the kernel will not say, as in most containers, is absent.
class HostNuma {
 public:
  HostNuma() = default;
  HostNuma(const HostNuma&) = delete;
  HostNuma& operator=(const HostNuma&) = delete;
  virtual ~HostNuma() = default;

  /// Those that have both CPUs and memory, which leaves out a Grace superchip's GPU memory, and that this process may
  /// use.
  [[nodiscard]] virtual std::vector<int> usable_nodes() const = 0;
  /// The node of the PCI device dddd:bb:dd.
  [[nodiscard]] virtual std::optional<int> node_near(const std::string& pci) const = 0;
  /// The node that holds the page at this address.
  [[nodiscard]] virtual std::optional<int> node_of(const void* data) const = 0;
  /// Runs `work` with this thread preferring the node's memory, where the kernel allows that.
  virtual void while_preferring(int node, const std::function<void()>& work) = 0;
};

/// Reads /sys and /proc under `root`.
std::unique_ptr<HostNuma> linux_numa(std::string root = "/");

}  // namespace shakedown::device
