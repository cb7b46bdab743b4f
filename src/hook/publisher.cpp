#include "hook/publisher.hpp"

#include "core/job_store.hpp"
#include "core/records.hpp"
#include "core/time.hpp"

namespace shakedown::hook {
namespace {

constexpr double kRetryAfterS = 2;
constexpr int kMaxRetries = 300;

void publish(const TrustedFolder& store, const SpooledJob& job) {
  const Path path = job_record_path(job.record);
  const Path job_folder = path.parent_path();
  const TrustedFolder folder = store.child(job_folder.parent_path(), 0755).child(job_folder.filename(), 0755);
  // An epilog that Slurm repeats much later looks like a job without a prolog, and must not erase the real record.
  if (!job.had_prolog && folder.status(path.filename())) return;
  folder.write(path.filename(), to_json_line(job.record) + '\n', {.reader = job.owner});
}

bool empty_outbox(const Context& context, FailureLog& failures) {
  bool published_all = true;
  const bool reached_store = failures.attempt([&] {
    // It is never made here: a missing folder may mean that its file system is not mounted.
    const TrustedFolder store = TrustedFolder::open(context.config.records_dir.value());
    for (const std::string& name : context.spool.take_unpublished()) {
      published_all &= failures.attempt([&] {
        if (const auto job = context.spool.load_unpublished(name)) publish(store, *job);
        context.spool.forget_unpublished(name);
      });
    }
  });
  return reached_store && published_all;
}

}  // namespace

bool publish_records(const Context& context) {
  FailureLog failures(context.spool);
  int retries = 0;
  work_alone(
      context.spool, kPublisher, [&] { return context.spool.has_unpublished(); },
      [&] {
        if (empty_outbox(context, failures)) return true;
        sleep_for_s(kRetryAfterS);
        return ++retries < kMaxRetries;
      });
  return retries < kMaxRetries;
}

}  // namespace shakedown::hook
