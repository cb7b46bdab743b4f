#include "suite/survey.hpp"

#include <fmt/core.h>

#include "core/error.hpp"

namespace shakedown::suite {
namespace {

const std::string& first_given(const std::string& ours, const std::string& jobs) { return ours.empty() ? jobs : ours; }

NodeSet named_nodes(const Selection& selection, const slurm::SubmittingJob& job) {
  if (!selection.nodes.empty()) return selection.nodes;
  // `sbatch -N 4` means those four. One node is what every job gets, and says nothing.
  return job.allocated_nodes.size() > 1 ? job.allocated_nodes : job.requested_nodes;
}

void require_within(const NodeSet& named, const NodeSet& all, const std::string& where) {
  if (const NodeSet outside = named - all; !outside.empty()) {
    throw InputError(
        fmt::format("not in {}: {}. Its nodes are {}", where, compress_hostlist(outside), compress_hostlist(all)));
  }
}

}  // namespace

Survey survey_cluster(const Selection& selection, const slurm::SubmittingJob& job) {
  Survey survey;
  survey.partition = slurm::find_partition(first_given(selection.placement.partition, job.partition));
  survey.placement = {.partition = survey.partition.name,
                      .account = first_given(selection.placement.account, job.account),
                      .qos = first_given(selection.placement.qos, job.qos),
                      .reservation = first_given(selection.placement.reservation, job.reservation)};
  survey.settings = slurm::read_settings();
  survey.nodes = slurm::partition_nodes(survey.partition.name);

  const NodeSet named = named_nodes(selection, job);
  const std::string partition = fmt::format("the partition '{}'", survey.partition.name);
  NodeSet wanted = slurm::names_of(survey.nodes);
  require_within(named | selection.excluded, wanted, partition);
  if (!survey.placement.reservation.empty()) {
    const NodeSet reserved = slurm::reservation_nodes(survey.placement.reservation);
    require_within(named, reserved, fmt::format("the reservation '{}'", survey.placement.reservation));
    wanted = wanted & reserved;
  }
  survey.nodes_were_named = !named.empty();
  wanted = (named.empty() ? wanted : named) - selection.excluded - job.excluded_nodes;
  std::erase_if(survey.nodes, [&](const auto& entry) {
    return !wanted.contains(entry.first) || !slurm::meets_constraint(entry.second, job.constraint);
  });
  if (survey.nodes.empty()) throw InputError(fmt::format("the options leave no node of {} to test", partition));
  return survey;
}

}  // namespace shakedown::suite
