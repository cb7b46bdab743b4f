#pragma once

#include <sys/types.h>

#include <compare>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/job_record.hpp"
#include "hook/trusted_folder.hpp"
#include "node/kernel_log.hpp"

namespace shakedown::hook {

/// One attempt of a job on this node.
struct JobKey {
  std::uint32_t job_id = 0;
  int attempt = 0;
  auto operator<=>(const JobKey&) const = default;
};

struct SpooledJob {
  JobRecord record;
  uid_t owner = 0;
  /// $SLURM_JOB_GPUS, as the prolog had it.
  std::string slurm_gpus;
  bool had_prolog = true;
  /// Whether `record` has its hardware yet.
  bool described = false;
  Path kernel_log;
  /// How far `record.events` reaches. Absent when the log cannot be followed.
  std::optional<node::LogPosition> position;
};

JobKey key_of(const SpooledJob& job);

struct JobEnd {
  double time_unix_s = 0;
  /// Where the kernel log stood.
  std::optional<node::LogPosition> position;
  /// Why it is not known, when it is not.
  std::string unknown;
};

struct SpoolLimits {
  std::size_t running_jobs = 4096;
  std::size_t outbox_files = 10000;
  std::uint64_t outbox_bytes = std::uint64_t{256} << 20;
  std::uint64_t log_bytes = std::uint64_t{1} << 20;
};

/// The node's local state, in which each file has one writer at a time. Methods throw RunError.
///
///   running/JOB.ATTEMPT.job     from the prolog, and then from the follower
///   running/JOB.ATTEMPT.end     from the epilog
///   finished/JOB                kept for a while, because Slurm may repeat an epilog
///   outbox/JOB.ATTEMPT.new      from the follower; the publisher renames it to .taken and removes it once published
class Spool {
 public:
  explicit Spool(const Path& folder, SpoolLimits limits = {});

  /// Neither waits for the disk, since a job does wait for them.
  void begin(const SpooledJob& job) const;
  void end(const JobKey& key, const JobEnd& end) const;

  [[nodiscard]] std::set<JobKey> running() const;
  /// Nothing when the job's file is gone or damaged.
  [[nodiscard]] std::optional<SpooledJob> load(const JobKey& key) const;
  [[nodiscard]] std::optional<JobEnd> end_of(const JobKey& key) const;
  /// Keeps the job's progress, and offers it to the publisher. A full outbox loses its oldest records.
  void save(const SpooledJob& job) const;
  void retire(const JobKey& key) const;
  [[nodiscard]] bool finished_lately(std::uint32_t job_id) const;
  /// Removes old marks, and the drafts of killed processes.
  void sweep() const;

  [[nodiscard]] bool has_unpublished() const;
  /// The outbox's names, after claiming them so that a newer save is not removed with the one that was published.
  [[nodiscard]] Strings take_unpublished() const;
  [[nodiscard]] std::optional<SpooledJob> load_unpublished(const std::string& name) const;
  void forget_unpublished(const std::string& name) const;

  /// Open when the lock was free, and held until it is closed.
  [[nodiscard]] FileDescriptor try_lock(const std::string& name) const;
  /// A FIFO that wakes the follower.
  [[nodiscard]] FileDescriptor open_doorbell() const;
  /// Appends to hook.log. Never throws.
  void log(const std::string& message) const noexcept;

 private:
  [[nodiscard]] std::optional<SpooledJob> load_from(const TrustedFolder& folder, const std::string& name) const;
  void trim_outbox() const;

  SpoolLimits limits_;
  TrustedFolder top_;
  TrustedFolder running_;
  TrustedFolder finished_;
  TrustedFolder outbox_;
};

}  // namespace shakedown::hook
