#include "node/job_events.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace shakedown::node {
namespace {

constexpr std::ptrdiff_t kMaxRepeats = 32;
// Past the first limit only new faults are kept, and past the second nothing.
constexpr std::size_t kMaxEventsWithRepeats = 512;
constexpr std::size_t kMaxEvents = 1024;

}  // namespace

bool concerns(const JobRecord& record, const KernelEvent& event) {
  if (event.kind == "sxid" || event.pci.empty() || record.gpus.empty() || !record.gpus_unknown.empty()) return true;
  return std::ranges::any_of(record.gpus, [&](const GpuInfo& gpu) { return gpu.pci == event.pci; });
}

bool credit_event(JobRecord& record, const KernelEvent& event) {
  if (!concerns(record, event)) return false;
  const auto repeats = std::ranges::count_if(record.events, [&](const KernelEvent& kept) {
    return kept.code == event.code && kept.injected == event.injected && kept.pci == event.pci &&
           kept.kind == event.kind;
  });
  if (repeats >= kMaxRepeats || record.events.size() >= (repeats == 0 ? kMaxEvents : kMaxEventsWithRepeats)) {
    ++record.events_omitted;
    return false;
  }
  record.events.push_back(event);
  return true;
}

bool note_missed_events(JobRecord& record, const std::string& reason) {
  if (reason.empty() || contains(record.events_unknown, reason)) return false;
  record.events_unknown += (record.events_unknown.empty() ? "" : "; ") + reason;
  return true;
}

}  // namespace shakedown::node
