#include "suite/queue.hpp"

#include <set>

#include "core/process.hpp"
#include "run/run.hpp"

namespace shakedown::suite {

Queue read_queue(const run::Plan& plan) {
  const std::string task = run::job_name(plan, "task");
  const std::string shepherd = run::job_name(plan, "shepherd");
  const std::string own_id = environment_value("SLURM_JOB_ID");
  Queue queue;
  for (slurm::Job& job : slurm::jobs_named({task, shepherd, run::job_name(plan, "collector")})) {
    if (job.name == task) {
      (job.has_ended() ? queue.ended_tasks : (job.is_running() ? queue.running_tasks : queue.pending_tasks))
          .push_back(std::move(job));
    } else if (job.is_held()) {
      queue.held.push_back(std::move(job));
    } else if (!job.has_ended() && job.id != own_id) {
      (job.name == shepherd ? queue.shepherds : queue.collectors).push_back(std::move(job));
    }
  }
  return queue;
}

Strings array_ids(const slurm::Jobs& jobs) {
  std::set<std::string> ids;
  for (const slurm::Job& job : jobs) ids.insert(job.array_id());
  return {ids.begin(), ids.end()};
}

}  // namespace shakedown::suite
