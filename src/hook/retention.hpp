#pragma once

#include "hook/workers.hpp"

// Removes old records from the shared folder. Whichever node first finds it due does so, about once a day. Two that do
// it at once only waste time.
namespace shakedown::hook {

struct Retention {
  double keep_s = 0;
  double max_bytes = 0;
};

bool pruning_is_due(const TrustedFolder& store, double now_unix_s);

/// Removes the jobs that are older than `keep_s`, and then the oldest until the rest fit. It leaves alone any name
/// that the publisher does not make. Throws RunError.
void prune_records(const TrustedFolder& store, const Retention& retention, double now_unix_s);

/// The worker: prunes records_dir by the site's configuration.
bool run_pruner(const Context& context);

}  // namespace shakedown::hook
