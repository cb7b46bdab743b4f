#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/job_record.hpp"

namespace shakedown::node {

/// One record of /dev/kmsg: "priority,sequence,microseconds,flags;message".
struct KmsgRecord {
  std::uint64_t sequence = 0;
  std::uint64_t since_boot_us = 0;
  /// The kernel lets no write from user space have its own facility.
  bool from_user_space = false;
  std::string_view message;
};

std::optional<KmsgRecord> parse_kmsg_record(std::string_view record);

enum class EventScope : std::uint8_t {
  /// Xids, SXids and lost GPUs, which job records hold.
  kNvidia,
  /// Also the faults of AMD GPUs, NICs, PCIe, drives, memory, CPUs and file systems.
  kAll,
};

/// Finds Xids, SXids and lost GPUs in the lines of one log, in order.
///
/// The driver's words must open the message. Users can steer text, such as a process name, into the middle of a
/// message, and the 15 bytes of a name are too few to forge an opening.
class EventParser {
 public:
  explicit EventParser(EventScope scope = EventScope::kNvidia) : scope_(scope) {}

  /// A line as /dev/kmsg, dmesg, the journal, syslog or pdsh gives it.
  std::optional<KernelEvent> parse_line(std::string_view line);
  std::optional<KernelEvent> parse_record(const KmsgRecord& record);

 private:
  std::optional<KernelEvent> parse_message(std::string_view message);
  std::optional<KernelEvent> parse_sxid(std::string_view message);
  std::optional<KernelEvent> parse_lost_gpu(std::string_view message);

  EventScope scope_;
  /// The GPU named by the first line of a message that takes three.
  std::string announced_gpu_;
  /// The code and switch of the last SXid, whose detail lines are not events of their own.
  std::string last_sxid_;
};

}  // namespace shakedown::node
