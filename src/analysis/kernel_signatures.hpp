#pragma once

#include <optional>
#include <span>
#include <string_view>

// The kernel's messages about faults, other than NVIDIA's Xids.
namespace shakedown::analysis {

struct Signature {
  /// KernelEvent::kind.
  std::string_view kind;
  /// Its rule within that kind, in etc/policy.toml.
  std::string_view rule;
  /// How the message opens. # is a number, ^ a number above 0, $ hex digits, & a driver's name, % a word, @ the
  /// device's PCI address and ~ any spaces. What is between < and > may be absent.
  ///
  /// Nothing matches free text, and each pattern is longer than a process's name, which opens some messages.
  std::string_view pattern;
};

std::span<const Signature> signatures();

struct SignatureMatch {
  const Signature* signature = nullptr;
  /// As the message spells it. Empty when it has none.
  std::string_view pci;
};

std::optional<SignatureMatch> match_signature(std::string_view message);

/// The longest text that every message of this signature holds.
std::string_view fixed_text(const Signature& signature);

}  // namespace shakedown::analysis
