#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "core/job_record.hpp"
#include "core/text.hpp"

namespace shakedown::test {

inline std::string xid_line(const std::string& pci, int code) {
  return fmt::format("NVRM: Xid (PCI:{}): {}, pid=42, name=train, text", pci, code);
}

inline Strings pci_addresses(const JobRecord& record) {
  Strings addresses;
  for (const GpuInfo& gpu : record.gpus) addresses.push_back(gpu.pci);
  return addresses;
}

inline std::vector<int> event_codes(const JobRecord& record) {
  std::vector<int> codes;
  for (const KernelEvent& event : record.events) codes.push_back(event.code.value_or(0));
  return codes;
}

}  // namespace shakedown::test
