#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/job_record.hpp"
#include "core/text.hpp"
#include "node/kernel_line.hpp"

namespace shakedown::node {

enum class EventScope : std::uint8_t {
  /// Xids, SXids and lost GPUs, which job records hold.
  kNvidia,
  /// Also the faults of AMD GPUs, NICs, PCIe, drives, memory, CPUs and file systems.
  kAll,
};

/// Finds the faults in the messages of one node's log, in order.
///
/// The driver's words must open the message. Users can steer text, such as a process name, into the middle of a
/// message, and the 15 bytes of a name are too few to forge an opening.
class EventParser {
 public:
  explicit EventParser(EventScope scope = EventScope::kNvidia) : scope_(scope) {}

  /// A line as /dev/kmsg, dmesg, the journal, syslog or pdsh gives it.
  std::optional<KernelEvent> parse_line(std::string_view line);
  std::optional<KernelEvent> parse_record(const KmsgRecord& record);
  /// Says whether the line is an event, and if so puts it in `event`, whose memory it reuses.
  bool parse(const LogLine& line, KernelEvent& event);

  /// Whether the last message began one of several lines, of which a later one may be the event.
  [[nodiscard]] bool awaits_more() const { return announced_; }

 private:
  bool parse_sxid(std::string_view message, KernelEvent& event);
  bool parse_lost_gpu(std::string_view message, KernelEvent& event);

  EventScope scope_;
  /// The GPU named by the first line of a message that takes three.
  bool announced_ = false;
  std::string announced_gpu_;
  /// The last SXid, whose detail lines are not events of their own.
  std::optional<int> last_sxid_;
  std::string last_switch_;
};

/// Texts of at least 11 bytes, of which each line that matters to EventParser holds one.
Strings event_needles();

}  // namespace shakedown::node
