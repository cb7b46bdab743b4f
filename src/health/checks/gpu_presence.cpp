// Whether the driver answers, and whether each GPU is there.

#include <fmt/core.h>

#include <algorithm>

#include "health/checks/catalogue.hpp"
#include "health/checks/expected.hpp"

namespace shakedown::health {
namespace {

constexpr const char* kNoGpu = "the node has no GPU";

std::string_view wording(Absence absence) {
  switch (absence) {
    case Absence::kOffBus:
      return "is gone from the PCI bus";
    case Absence::kLost:
      return "is lost to the driver";
    case Absence::kUnlisted:
      return "is not listed by the driver";
    case Absence::kUnopened:
      return "cannot be opened by the driver";
    case Absence::kSilent:
      return "does not answer on the PCI bus";
    default:
      return "has no driver";
  }
}

// A reset silences a GPU for a moment, and an upgrade unloads its driver.
bool is_certain(Absence absence) {
  return absence == Absence::kOffBus || absence == Absence::kLost || absence == Absence::kUnlisted;
}

// Nothing speaks against it, but its driver has not spoken for it.
bool is_unconfirmed(const Gpu& gpu, const Facts& facts) { return !gpu.is_amd() && !nvml_answered(facts); }

CheckResult presence_of(const Gpu& gpu, const Facts& facts) {
  const Absence absence = absence_of(gpu, facts);
  const std::string why = fmt::format("the GPU {}", wording(absence));
  if (absence == Absence::kNone) return is_unconfirmed(gpu, facts) ? unknown(nvml_trouble(facts)) : pass();
  if (absence == Absence::kNoDriver) return gpu.was_usable() ? unknown(why) : skip(why + ", and never had one");
  const bool is_only_left_out = absence == Absence::kUnlisted || absence == Absence::kUnopened;
  if (is_only_left_out && !gpu.was_usable()) return warn(why + ", and was never seen to work");
  return is_certain(absence) ? fail_fatally(why, Remedy::kReboot) : fail_softly(why, Remedy::kReboot);
}

// A healthy driver can stall, as while it frees a large job's memory, and then needs no repair.
Remedy remedy_for_hang(bool hung, History& history) {
  constexpr double kLongestStallS = 300;
  constexpr std::int64_t kStallsToReboot = 3;
  const double hung_for_s = history.held_for_s("driver hung", hung);
  const std::int64_t stalls = history.total("driver stalls", hung && hung_for_s == 0 ? 1 : 0, kHourS);
  return hung_for_s >= kLongestStallS || stalls >= kStallsToReboot ? Remedy::kReboot : Remedy::kWait;
}

}  // namespace

CheckResults check_gpu_driver(const Facts& facts, History& history) {
  const std::vector<Gpu> gpus = gpus_of(facts);
  const bool hung = facts.gpus.hung || (facts.gpus && facts.gpus->nvml.nvml == node::NvmlStatus::kHung);
  // On a node without GPUs, only loading the library can hang.
  const bool has_gpus =
      !gpus.empty() || expected_gpu_count(facts).count > 0 || (facts.gpus && facts.gpus->nvml.simulated);
  const Remedy remedy = remedy_for_hang(hung, history);
  if (hung && has_gpus) {
    std::string detail = facts.gpus ? nvml_trouble(facts) : facts.gpus.why;
    for (const Gpu& gpu : gpus) {
      if (gpu.state != nullptr && facts.gpus->nvml.hung_gpu == gpu.state->info.index) detail += ", about " + gpu.part();
    }
    return {fail("driver unresponsive: " + detail, remedy)};
  }
  if (!facts.gpus) return {unknown(nvml_trouble(facts))};
  if (gpus.empty()) return {has_gpus && !nvml_answered(facts) ? unknown(nvml_trouble(facts)) : skip(kNoGpu)};
  return {nvml_answered(facts) || std::ranges::all_of(gpus, &Gpu::is_amd) ? pass() : unknown(nvml_trouble(facts))};
}

CheckResults check_gpu_on_bus(const Facts& facts, History&) {
  CheckResults results;
  for (const Gpu& gpu : gpus_of(facts)) results.push_back(about(gpu.part(), presence_of(gpu, facts)));
  return or_skip(results, kNoGpu);
}

CheckResults check_gpu_count(const Facts& facts, History&) {
  const ExpectedCount expected = expected_gpu_count(facts);
  const std::vector<Gpu> gpus = gpus_of(facts);
  if (expected.count == 0) return {skip("no GPU is expected")};
  if (gpus.empty() && !nvml_answered(facts)) {
    // They may be of a make that we do not know.
    return {unknown(fmt::format("{} expects {}, but no NVIDIA or AMD GPU was ever seen here", expected.source,
                                count_of(static_cast<std::size_t>(expected.count), "GPU")))};
  }
  std::int64_t usable = 0;
  std::string missing;
  bool certain = false;
  bool doubtful = false;
  for (const Gpu& gpu : gpus) {
    const Absence absence = absence_of(gpu, facts);
    usable += absence == Absence::kNone ? 1 : 0;
    if (absence == Absence::kNone) continue;
    if (missing.empty()) missing = fmt::format("; {} {}", gpu.pci, wording(absence));
    (is_certain(absence) ? certain : doubtful) = true;
  }
  const std::string counts = fmt::format("{} of {} GPUs", usable, expected.count);
  if (usable >= expected.count) {
    const bool unconfirmed = std::ranges::any_of(gpus, [&](const Gpu& gpu) { return is_unconfirmed(gpu, facts); });
    return {unconfirmed ? unknown(nvml_trouble(facts)) : pass(counts)};
  }
  const std::string why = fmt::format("{}, by {}{}", counts, expected.source, missing);
  if (certain) return {fail_fatally(why, Remedy::kReboot)};
  if (doubtful) return {fail_softly(why)};
  // A list that a hang cut short, or that lacks NVML's word on MIG, proves nothing.
  const bool counted_all = nvml_answered(facts) || (facts.gpus && std::ranges::all_of(gpus, &Gpu::is_amd));
  return {counted_all ? fail(why, Remedy::kReboot) : unknown(nvml_trouble(facts))};
}

CheckResults check_gpu_intermittent(const Facts& facts, History& history) {
  enum Seen : std::int64_t { kNever, kPresent, kVanished };
  CheckResults results;
  for (const Gpu& gpu : gpus_of(facts)) {
    const Absence absence = absence_of(gpu, facts);
    if (absence != Absence::kNone && !gpu.was_usable()) continue;
    if (!is_certain(absence) && (absence != Absence::kNone || is_unconfirmed(gpu, facts))) {
      results.push_back(about(gpu.part(), unknown("whether it is there is not known")));
      continue;
    }
    const std::string key = "seen " + gpu.pci;
    const std::int64_t before = history.exchange(key, kPresent).value_or(kNever);
    if (absence != Absence::kNone) {
      history.exchange(key, before == kNever ? kNever : kVanished);
      results.push_back(about(gpu.part(), unknown("it is missing now")));
      continue;
    }
    // It fails once, and the incident stays open until the node has been repaired or released.
    const std::int64_t returns = history.total("returns " + gpu.pci, before == kVanished ? 1 : 0, 7 * kDayS);
    const std::string times = count_of(static_cast<std::size_t>(returns), "time");
    const std::string why = fmt::format("the GPU vanished and came back by itself, {} in a week", times);
    results.push_back(about(gpu.part(), before == kVanished ? fail_fatally(why, Remedy::kReboot)
                                        : returns > 0       ? warn(why)
                                                            : pass()));
  }
  return or_skip(results, kNoGpu);
}

}  // namespace shakedown::health
