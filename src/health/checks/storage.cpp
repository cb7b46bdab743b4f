// Mounts, free space and drives.

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "core/error.hpp"
#include "core/units.hpp"
#include "health/checks/catalogue.hpp"
#include "health/checks/expected.hpp"

namespace shakedown::health {
namespace {

constexpr const char* kNoMount = "the node has no network mount";

CheckResult judge_answer(const ExpectedMount& mount, const Facts& facts) {
  if (mount.mounted == nullptr) return skip("it is not mounted");
  const auto found = facts.space.find(mount.path);
  if (found == facts.space.end()) return skip("it was not asked");
  const Reading<node::Space>& space = found->second;
  std::string why;
  if (space.hung) {
    why = "the mount hangs: " + space.why;
  } else if (!space) {
    return unknown(space.why);
  } else if (space->error == EACCES || space->error == EPERM || space->error == EKEYEXPIRED) {
    return skip("the server does not let root in");
  } else if (space->error != 0) {
    why = "the mount answers: " + errno_text(space->error);
  }
  return why.empty() ? pass() : mount.must_answer ? fail_softly(why) : warn(why);
}

CheckResult judge_spool(const Reading<node::Space>& space, const Facts& facts) {
  if (!space) return unknown(space.why);
  if (space->error == ENOENT) return skip("there is no such folder");
  if (space->error != 0) return fail_softly("the file system answers: " + errno_text(space->error));
  if (space->read_only) return fail("the file system has become read-only");
  if (space->size_bytes == 0) return skip("the file system has no size");
  // Root writes the spools, so its reserve counts. A small file system of the spool's own may keep less free.
  constexpr std::uint64_t kSmallestShare = 20;
  const std::uint64_t floor_bytes = std::min(facts.settings.spool_free_bytes, space->size_bytes / kSmallestShare);
  const std::string left =
      fmt::format("{} of {} is free", format_bytes(space->free_for_root_bytes), format_bytes(space->size_bytes));
  if (space->free_for_root_bytes < floor_bytes) return fail("only " + left);
  constexpr std::uint64_t kFewestInodes = 1000;
  if (space->free_inodes < std::min(kFewestInodes, space->inodes / kSmallestShare)) {
    return fail(fmt::format("only {} inodes are free", space->free_inodes));
  }
  return space->free_for_root_bytes < 3 * floor_bytes ? warn("only " + left) : pass();
}

// What is in use with no job on the node is what jobs have left behind. One large data set, put there on purpose, is
// a single rise.
CheckResult judge_scratch(const std::string& path, const node::Space& space, const Facts& facts, History& history) {
  constexpr std::int64_t kRisesToWarn = 3;
  constexpr std::int64_t kStepsInLimit = 100;
  const auto used = static_cast<std::int64_t>(space.size_bytes - space.free_for_root_bytes);
  const auto limit = static_cast<std::int64_t>(std::min(facts.settings.scratch_growth_bytes, space.size_bytes / 4));
  const auto recall = [&](const char* name, std::int64_t first) -> std::int64_t& {
    History::Mark& mark = history.marks.try_emplace(name + path, History::Mark{first}).first->second;
    mark.time_unix_s = history.now_unix_s;
    return mark.value;
  };
  std::int64_t& lowest = recall("scratch lowest ", used);
  std::int64_t& last = recall("scratch last ", used);
  std::int64_t& rises = recall("scratch rises ", 0);
  const std::int64_t step = limit / kStepsInLimit;
  if (used < last - step) {
    lowest = std::min(lowest, used);
    if (used - lowest < limit / 2) rises = 0;
    last = used;
  } else if (facts.idle && used > last + step) {
    ++rises;
    last = used;
  }
  if (rises < kRisesToWarn || last - lowest < limit) return pass();
  return warn(fmt::format("what jobs leave behind has grown {} times, by {} in all; {} is free", rises,
                          format_bytes(static_cast<std::uint64_t>(last - lowest)), format_bytes(space.free_bytes)));
}

CheckResult judge_drive(const node::Drive& drive, const Facts& facts, History& history) {
  if (drive.state == "unbound") {
    const Part* known = facts.baseline.find("drive", drive.pci_function);
    if (known == nullptr) return skip("it has no driver, and had none in the baseline");
    return fail_softly(fmt::format("the drive (serial {}) has lost its driver", known->text("serial")),
                       Remedy::kReboot);
  }
  const std::string name = fmt::format("{} (serial {})", drive.name, drive.serial);
  if (drive.state == "dead") return fail(name + " is dead to the kernel", Remedy::kReboot);
  if (!drive.health) return unknown(drive.unknown);
  const node::NvmeHealth& health = *drive.health;
  const auto warns_of = [&](int bit) { return (health.critical_warning & bit) != 0; };
  const std::string wear = fmt::format("{} has used {}% of its rated writes", name, health.used_percent);
  if (warns_of(node::kNvmeReadOnly)) return fail(name + " has made itself read-only", Remedy::kReplace);
  if (warns_of(node::kNvmeSpareLow)) {
    return fail(fmt::format("{} has only {}% of its spare blocks left", name, health.spare_percent), Remedy::kReplace);
  }
  if (health.used_percent >= facts.settings.nvme_wear_percent) return fail(wear, Remedy::kReplace);
  // Many drives raise this at 100% of their rated writes, which a site may have chosen to go past.
  if (warns_of(node::kNvmeUnreliable) && health.used_percent < 100) {
    return fail(name + " reports that it is no longer reliable", Remedy::kReplace);
  }
  const std::int64_t errors =
      history.total("media " + drive.serial, history.rise("media " + drive.serial, health.media_errors), kDayS);
  if (errors > 0)
    return warn(
        fmt::format("{} had {} in the last day", name, count_of(static_cast<std::size_t>(errors), "media error")));
  if (warns_of(node::kNvmeBackupFailed)) return warn(name + " would lose its cache if the power failed");
  if (warns_of(node::kNvmeTemperature)) return warn(name + " is outside its temperature range");
  constexpr std::int64_t kWarnAheadPercent = 10;
  return health.used_percent >= std::min<std::int64_t>(facts.settings.nvme_wear_percent - kWarnAheadPercent, 100)
             ? warn(wear)
             : pass();
}

}  // namespace

CheckResults check_mounts_present(const Facts& facts, History&) {
  if (!facts.host->mounts) {
    return {facts.settings.mounts.empty() ? skip("there is no mount table")
                                          : unknown("the mount table cannot be read")};
  }
  CheckResults results;
  for (const ExpectedMount& mount : expected_mounts(facts)) {
    results.push_back(about(mount.part(), mount.mounted != nullptr ? pass()
                                          : mount.must_be_mounted  ? fail_softly("it is not mounted")
                                                                   : warn("it is no longer mounted")));
  }
  return or_skip(results, kNoMount);
}

CheckResults check_mounts_answer(const Facts& facts, History&) {
  CheckResults results;
  for (const ExpectedMount& mount : expected_mounts(facts)) {
    results.push_back(about(mount.part(), judge_answer(mount, facts)));
  }
  return or_skip(results, kNoMount);
}

CheckResults check_spool_space(const Facts& facts, History&) {
  CheckResults results;
  for (const auto& [path, space] : facts.spool_space)
    results.push_back(about("folder " + path, judge_spool(space, facts)));
  return or_skip(results, "no spool is known");
}

CheckResults check_scratch_growth(const Facts& facts, History& history) {
  CheckResults results;
  for (const std::string& path : scratch_dirs(facts)) {
    const auto found = facts.space.find(path);
    if (found == facts.space.end()) continue;
    const Reading<node::Space>& space = found->second;
    if (space && space->error == ENOENT && !facts.settings.scratch) continue;
    results.push_back(about("folder " + path, !space              ? unknown(space.why)
                                              : space->error != 0 ? unknown(errno_text(space->error))
                                                                  : judge_scratch(path, *space.value, facts, history)));
  }
  return or_skip(results, "there is no scratch folder");
}

CheckResults check_nvme(const Facts& facts, History& history) {
  if (!facts.drives) return {unknown("the drives could not be read: " + facts.drives.why)};
  CheckResults results;
  for (const node::Drive& drive : *facts.drives.value) {
    if (!drive.is_nvme()) continue;
    const std::string& place = drive.pci_function.empty() ? drive.name : drive.pci_function;
    results.push_back(about("drive " + place, judge_drive(drive, facts, history)));
  }
  return or_skip(results, "the node has no NVMe drive");
}

}  // namespace shakedown::health
