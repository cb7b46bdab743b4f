#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// What the programs that show or save a kernel log put in front of the kernel's words.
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

struct LogLine {
  /// What the kernel said. A line from another program keeps its header, and so opens like no kernel message.
  std::string_view message;
  /// These two are as the line spells them, and empty when it does not say.
  std::string_view node;
  std::string_view time;
  bool from_user_space = false;
};

/// Takes apart a line from /dev/kmsg, dmesg, journalctl's text forms or syslog, also behind a label from pdsh, clush
/// or srun. Only a line's first tag counts: the rest is its sender's to write.
LogLine unwrap_line(std::string_view text);

}  // namespace shakedown::node
