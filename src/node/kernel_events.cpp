#include "node/kernel_events.hpp"

#include <fmt/core.h>

#include <charconv>
#include <utility>

#include "core/text.hpp"
#include "node/identity.hpp"

namespace shakedown::node {
namespace {

// The most that one kernel record holds.
constexpr std::size_t kMaxTextBytes = 1024;
constexpr std::string_view kFallenOff = "NVRM: fallen off the bus";

// Each of these removes what it recognises from the front of `text`.
bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view take_run(std::string_view& text, std::string_view characters) {
  const std::string_view run = text.substr(0, text.find_first_not_of(characters));
  text.remove_prefix(run.size());
  return run;
}

template <typename Number>
std::optional<Number> take_number(std::string_view& text) {
  const std::string_view digits = take_run(text, "0123456789");
  Number number{};
  if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

// "" for the oldest drivers' addresses, which lack a part.
std::string take_pci(std::string_view& text) {
  return normal_pci_address(take_run(text, "0123456789abcdefABCDEF:.")).value_or("");
}

// The rest of "(PCI:0000:3b:00 GPU-I:5): 79".
std::optional<KernelEvent> take_address_and_code(std::string_view& text, const char* kind) {
  take(text, "PCI:");
  // With no address, a whole event would fit in a process's name, which starts the kernel's line about its crash.
  if (text.starts_with(')')) return std::nullopt;
  KernelEvent event{.kind = kind, .pci = take_pci(text)};
  take_run(text, " GPU-CI:0123456789");
  if (!take(text, "): ")) return std::nullopt;
  event.code = take_number<int>(text);
  return event.code ? std::optional(event) : std::nullopt;
}

std::optional<KernelEvent> parse_xid(std::string_view message) {
  if (!take(message, "NVRM: Xid (")) return std::nullopt;
  auto event = take_address_and_code(message, "xid");
  if (event && take(message, ", pid=")) event->pid = take_number<int>(message);
  return event;
}

// dmesg's "[  12.5]" or "[Fri Aug 30 11:43:14 2024]", and the thread id that may follow it.
std::string_view without_stamps(std::string_view text) {
  for (text = trim(text); text.starts_with('[') && text.find(']') != std::string_view::npos;) {
    text = trim(text.substr(text.find(']') + 1));
  }
  return text;
}

// What follows the tag "kernel:" or pdsh's "HOST:". Only a line's first tag counts: the rest is its sender's to write.
std::string_view without_sender(std::string_view line) {
  for (std::string_view rest = trim(line); !rest.empty();) {
    if (take(rest, "kernel:")) return rest;
    const std::string_view word = rest.substr(0, rest.find(' '));
    const bool opens_line = rest.size() == trim(line).size();
    rest = trim(rest.substr(word.size()));
    if (word.ends_with(':')) return opens_line && rest.starts_with('[') ? rest : line;
    if (word.starts_with('[')) break;
  }
  return line;
}

}  // namespace

std::optional<KmsgRecord> parse_kmsg_record(std::string_view record) {
  constexpr unsigned kLevelsPerFacility = 8;
  const auto priority = take_number<unsigned>(record);
  if (!priority || !take(record, ",")) return std::nullopt;
  const auto sequence = take_number<std::uint64_t>(record);
  const std::size_t header_end = record.find(';');
  if (!sequence || !record.starts_with(',') || header_end == std::string_view::npos) return std::nullopt;
  record.remove_prefix(header_end + 1);
  return KmsgRecord{.sequence = *sequence,
                    .from_user_space = *priority >= kLevelsPerFacility,
                    .message = record.substr(0, record.find('\n'))};
}

std::optional<KernelEvent> EventParser::parse_line(std::string_view line) {
  if (const auto record = parse_kmsg_record(line)) return parse_record(*record);
  return parse_message(without_stamps(without_sender(line)));
}

std::optional<KernelEvent> EventParser::parse_record(const KmsgRecord& record) {
  auto event = parse_message(record.message);
  if (event) event->injected = record.from_user_space;
  return event;
}

std::optional<KernelEvent> EventParser::parse_message(std::string_view message) {
  auto event = parse_lost_gpu(message);
  if (!event) event = parse_xid(message);
  if (!event) event = parse_sxid(message);
  if (event) event->text = trim(message.substr(0, kMaxTextBytes));
  return event;
}

std::optional<KernelEvent> EventParser::parse_sxid(std::string_view message) {
  if (!take(message, "nvidia-nvswitch") || !take_number<int>(message) || !take(message, ": SXid (")) {
    return std::nullopt;
  }
  auto event = take_address_and_code(message, "sxid");
  if (!event) return std::nullopt;
  const std::string sxid = fmt::format("{} {}", event->pci, event->code.value_or(0));
  const bool repeats = std::exchange(last_sxid_, sxid) == sxid;
  const bool is_detail = message.starts_with(", Severity ") || message.starts_with(", Data ");
  return repeats && is_detail ? std::nullopt : event;
}

std::optional<KernelEvent> EventParser::parse_lost_gpu(std::string_view message) {
  const auto lost = [](std::string pci) { return KernelEvent{.kind = "gpu_lost", .pci = std::move(pci)}; };
  if (message.starts_with(kFallenOff)) return lost(std::exchange(announced_gpu_, ""));
  if (take(message, "NVRM: The NVIDIA GPU ")) {
    announced_gpu_ = take_pci(message);
    // /dev/kmsg gives all three lines as one record.
    return contains(message, kFallenOff) ? std::optional(lost(std::exchange(announced_gpu_, ""))) : std::nullopt;
  }
  if (!take(message, "NVRM: ")) return std::nullopt;
  std::string pci;
  if (take(message, "GPU at ") || take(message, "GPU ")) {
    take(message, "PCI:");
    pci = take_pci(message);
    take_run(message, " ");
  }
  take(message, "GPU ");
  const bool is_lost = message.starts_with("has fallen off the bus") || message.starts_with("RmInitAdapter failed");
  return is_lost ? std::optional(lost(pci)) : std::nullopt;
}

}  // namespace shakedown::node
