#include "run/run.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"

namespace shakedown::run {

const Group& Plan::group_of(const Test& test) const {
  const auto found = std::ranges::find(groups, test.group, &Group::name);
  if (found == groups.end()) throw InputError(fmt::format("plan.json is damaged: it has no group '{}'", test.group));
  return *found;
}

const Test& Plan::test(const std::string& id) const {
  const auto found = std::ranges::find(tests, id, &Test::id);
  if (found == tests.end()) throw InputError(fmt::format("plan.json is damaged: it has no test '{}'", id));
  return *found;
}

NodeSet Run::nodes_of(const Group& group) const {
  NodeSet nodes = group.nodes;
  for (const Round& round : rounds) {
    for (const auto& [old_name, new_name] : round.replaced) {
      if (nodes.erase(old_name) > 0) nodes.insert(new_name);
    }
  }
  return nodes;
}

NodeSet Run::planned_nodes() const {
  NodeSet nodes;
  for (const Group& group : plan.groups) nodes.merge(nodes_of(group));
  return nodes;
}

const TaskState* Run::state_of(const Attempt& attempt) const {
  const TaskState* latest = nullptr;
  for (const Round& round : rounds) {
    if (!round.collection) continue;
    const auto found = round.collection->tasks.find(attempt.job_id);
    if (found != round.collection->tasks.end()) latest = &found->second;
  }
  return latest;
}

Strings Run::array_job_ids(int first_round) const {
  Strings ids;
  for (const Submission& submission : submissions) {
    if (submission.round >= first_round && !submission.job_id.empty()) ids.push_back(submission.job_id);
  }
  return ids;
}

Run Run::up_to(int round) const {
  Run earlier = *this;
  std::erase_if(earlier.rounds, [&](const Round& other) { return other.number > round; });
  std::erase_if(earlier.submissions, [&](const Submission& submission) { return submission.round > round; });
  std::erase_if(earlier.attempts, [&](const Attempt& attempt) { return attempt.round > round; });
  return earlier;
}

std::string task_folder(const Submission& submission, std::size_t index) {
  return fmt::format("tasks/{:03}-{:02}-{}", submission.number, index, submission.tests.at(index));
}

std::string job_name(const Plan& plan, const std::string& role) {
  return fmt::format("shakedown-{}-{}", role, plan.run_id);
}

}  // namespace shakedown::run
