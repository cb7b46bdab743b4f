#include "node/job_events.hpp"

#include <algorithm>

#include "analysis/xids.hpp"
#include "core/text.hpp"

namespace shakedown::node {
namespace {

constexpr std::ptrdiff_t kMaxRepeats = 32;
// Past the first limit only new faults are kept, and past the second nothing.
constexpr std::size_t kMaxEventsWithRepeats = 512;
constexpr std::size_t kMaxEvents = 1024;

// "NVRM: Xid (PCI:0000:3b:00 GPU-I:02 GPU-CI:00): ...". Users can steer text only into what follows.
std::optional<int> slice_named_by(const KernelEvent& event) {
  if (event.gpu_instance || event.kind != "xid") return event.gpu_instance;
  constexpr std::string_view kLabel = "GPU-I:";
  for (const std::string& word : split_words(std::string_view(event.text).substr(0, event.text.find(')')))) {
    const auto number = word.starts_with(kLabel) ? parse_integer(word.substr(kLabel.size())) : std::nullopt;
    if (number) return static_cast<int>(*number);
  }
  return std::nullopt;
}

bool hits(const GpuInfo& gpu, const KernelEvent& event) {
  if (gpu.pci != event.pci) return false;
  const std::optional<int> slice = gpu.mig_slices.empty() ? std::nullopt : slice_named_by(event);
  if (!slice || std::ranges::count(gpu.mig_slices, *slice, &MigSlice::gpu_instance) > 0) return true;
  // A fault that takes the whole GPU out is every slice's, wherever it began.
  return analysis::drains(analysis::rule_for(event).action);
}

}  // namespace

bool concerns(const JobRecord& record, const KernelEvent& event) {
  if (!record.gpus_unknown.empty()) return true;
  // Only the plugin knows what Slurm gave the job.
  if (record.gpus.empty()) return record.source != "plugin" || record.gpus_unmanaged;
  if (event.kind == "sxid" || event.pci.empty()) return true;
  return std::ranges::any_of(record.gpus, [&](const GpuInfo& gpu) { return hits(gpu, event); });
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
  record.events.back().gpu_instance = slice_named_by(event);
  return true;
}

bool note_missed_events(JobRecord& record, const std::string& reason) {
  if (reason.empty() || contains(record.events_unknown, reason)) return false;
  record.events_unknown += (record.events_unknown.empty() ? "" : "; ") + reason;
  return true;
}

}  // namespace shakedown::node
