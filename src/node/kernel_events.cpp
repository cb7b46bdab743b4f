#include "node/kernel_events.hpp"

#include <fmt/core.h>

#include <utility>

#include "analysis/kernel_signatures.hpp"
#include "node/identity.hpp"
#include "node/kernel_cursor.hpp"

namespace shakedown::node {
namespace {

using cursor::kBlank;
using cursor::kDigit;
using cursor::take;
using cursor::take_number;
using cursor::take_while;

// The most that one kernel record holds.
constexpr std::size_t kMaxTextBytes = 1024;
constexpr std::string_view kFallenOff = "fallen off the bus";

// It sets "" for the oldest drivers' addresses, which lack a part, and returns what it took.
std::string_view take_pci(std::string_view& text, std::string& pci) {
  bool is_small = true;
  const std::string_view address = take_while(text, [&](char letter) {
    const bool is_capital = letter >= 'A' && letter <= 'F';
    is_small = is_small && !is_capital;
    return kDigit(letter) || letter == ':' || (letter >= 'a' && letter <= 'f') || letter == '.' || is_capital;
  });
  // In a flood, the same address comes again and again.
  if (!is_small || pci.empty() || address != pci) pci = normal_pci_address(address).value_or("");
  return address;
}

// The rest of "(PCI:0000:3b:00 GPU-I:5): 79".
bool take_address_and_code(std::string_view& text, KernelEvent& event) {
  take(text, "PCI:");
  // With no address, a whole event would fit in a process's name, which starts the kernel's line about its crash.
  if (take_pci(text, event.pci).size() < std::string_view("0:0").size()) return false;
  if (text.starts_with(' ')) text.remove_prefix(std::min(text.find_first_not_of(" GPU-CI:0123456789"), text.size()));
  if (!take(text, "): ")) return false;
  event.code = take_number<int>(text);
  return event.code.has_value();
}

bool parse_xid(std::string_view message, KernelEvent& event) {
  if (!take(message, "NVRM: Xid (") || !take_address_and_code(message, event)) return false;
  if (take(message, ", pid=")) event.pid = take_number<int>(message);
  event.kind = std::string_view("xid");
  return true;
}

bool parse_other(std::string_view message, KernelEvent& event) {
  const auto match = analysis::match_signature(message);
  if (!match) return false;
  event.kind = match->signature->kind;
  event.code.reset();
  std::string_view address = match->pci.substr(0, match->pci.find('.'));
  event.pci.clear();
  if (!address.empty()) take_pci(address, event.pci);
  return true;
}

}  // namespace

std::optional<KernelEvent> EventParser::parse_line(std::string_view line) {
  KernelEvent event;
  return parse(unwrap_line(line), event) ? std::optional(std::move(event)) : std::nullopt;
}

std::optional<KernelEvent> EventParser::parse_record(const KmsgRecord& record) {
  KernelEvent event;
  const LogLine line = {.message = record.message, .from_user_space = record.from_user_space};
  return parse(line, event) ? std::optional(std::move(event)) : std::nullopt;
}

bool EventParser::parse(const LogLine& line, KernelEvent& event) {
  const std::string_view message = line.message;
  event.pid.reset();
  if (!parse_xid(message, event) && !parse_lost_gpu(message, event) && !parse_sxid(message, event) &&
      !(scope_ == EventScope::kAll && parse_other(message, event))) {
    return false;
  }
  event.text = cursor::without_blanks(message.substr(0, kMaxTextBytes));
  event.injected = line.from_user_space;
  return true;
}

bool EventParser::parse_sxid(std::string_view message, KernelEvent& event) {
  if (!take(message, "nvidia-nvswitch") || !take_number<int>(message) || !take(message, ": SXid (") ||
      !take_address_and_code(message, event)) {
    return false;
  }
  const bool repeats = last_sxid_ == event.code && last_switch_ == event.pci;
  last_sxid_ = event.code;
  last_switch_ = event.pci;
  event.kind = "sxid";
  return !repeats || !(message.starts_with(", Severity ") || message.starts_with(", Data "));
}

bool EventParser::parse_lost_gpu(std::string_view message, KernelEvent& event) {
  if (!take(message, "NVRM: ")) return false;
  if (take(message, "The NVIDIA GPU ")) {
    take_pci(message, announced_gpu_);
    announced_ = true;
    // /dev/kmsg gives all three lines as one record.
    if (!contains(message, kFallenOff)) return false;
    message = kFallenOff;
  }
  if (message.starts_with(kFallenOff) || (announced_ && message.starts_with("in this system has fallen off"))) {
    event.pci = std::exchange(announced_gpu_, "");
    announced_ = false;
  } else {
    event.pci.clear();
    if (take(message, "GPU at ") || take(message, "GPU ")) {
      take(message, "PCI:");
      take_pci(message, event.pci);
      take_while(message, kBlank);
    }
    take(message, "GPU ");
    if (!message.starts_with("has fallen off the bus") && !message.starts_with("RmInitAdapter failed")) return false;
  }
  event.kind = "gpu_lost";
  event.code.reset();
  return true;
}

Strings event_needles() {
  Strings needles = {"NVRM: Xid (", ": SXid (PCI", std::string(kFallenOff), "The NVIDIA GPU ", "RmInitAdapter"};
  for (const analysis::Signature& signature : analysis::signatures()) {
    const std::string_view text = analysis::fixed_text(signature);
    if (text != "EDAC MC") needles.emplace_back(text);
  }
  // That one is too short without the controller's number and the first digit of the count.
  constexpr int kMaxControllers = 64;
  for (int controller = 0; controller < kMaxControllers; ++controller) {
    for (int digit = 1; digit <= 9; ++digit) needles.push_back(fmt::format("EDAC MC{}: {}", controller, digit));
  }
  return needles;
}

}  // namespace shakedown::node
