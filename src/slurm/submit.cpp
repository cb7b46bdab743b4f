#include "slurm/submit.hpp"

#include "slurm/client.hpp"

namespace shakedown::slurm {
namespace {

// A job that has just ended by itself makes scancel complain, so callers look at the queue for the outcome.
void scancel(Strings argv, const Strings& job_ids) {
  if (job_ids.empty()) return;
  argv.insert(argv.end(), job_ids.begin(), job_ids.end());
  call(argv);
}

}  // namespace

bool Refused::for_its_size() const {
  const std::string words = to_lower(what());
  return contains(words, "submitjob") || contains(words, "submit limit") || contains(words, "job array specification");
}

std::string submit(const Strings& options, const Strings& script_and_arguments, int tries) {
  Strings argv{"sbatch", "--parsable"};
  argv.insert(argv.end(), options.begin(), options.end());
  argv.insert(argv.end(), script_and_arguments.begin(), script_and_arguments.end());
  Outcome outcome = call(argv);
  while (--tries > 0 && !outcome.ok() && controller_is_away(outcome)) outcome = call(argv);
  // "ID" or "ID;CLUSTER", after anything that a site's wrapper prints.
  const std::string answer = join(last_lines(outcome.out, 1), "");
  std::string id(trim(answer.substr(0, answer.find(';'))));
  if (!outcome.ok() || !parse_integer(id)) throw Refused("sbatch failed: " + outcome.failure());
  return id;
}

void cancel_pending(const Strings& job_ids) { scancel({"scancel", "--quiet", "--state=PENDING"}, job_ids); }

void cancel(const Strings& job_ids) { scancel({"scancel", "--quiet"}, job_ids); }

}  // namespace shakedown::slurm
