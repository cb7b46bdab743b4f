#include "bench/harness/benchmark.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "bench/collectives/runner.hpp"
#include "bench/harness/session.hpp"
#include "core/hostlist.hpp"
#include "core/process.hpp"
#include "core/units.hpp"

namespace shakedown::bench {
namespace collectives {
namespace {

/// For each of two buffers. The library may want as much again for itself.
constexpr double kMemoryPerBuffer = 0.3;

/// The sweep of one rank. With --scope node the groups keep in step, size by size, and one that cannot run reports so
/// and then stands by.
class SweepRun {
 public:
  SweepRun(Session& session, const Settings& settings)
      : session_(session), settings_(settings), group_(settings.per_node ? session.world().node() : session.world()) {}

  void run() {
    session_.begin_phase(fmt::format("the set-up of {}", settings_.collective.name));
    session_.report(set_up());
    std::uint64_t previous_bytes = 0;
    for (const std::uint64_t asked_bytes : settings_.sizes_bytes) {
      const std::uint64_t bytes = rounded(asked_bytes);
      session_.begin_phase(fmt::format("{} of {}", settings_.collective.name, format_bytes(bytes)));
      Records records;
      if (can_start_ && bytes > previous_bytes) measure_size(bytes, records);
      previous_bytes = bytes;
      session_.report(records);
    }
  }

  /// Without this, freeing the buffers would wait for ever for the operations still queued.
  void abandon() const {
    if (connected_) runner_->communicator().abort();
  }

 private:
  [[nodiscard]] std::uint64_t rounded(std::uint64_t asked_bytes) const {
    return rounded_bytes(settings_.collective.kind, asked_bytes,
                         static_cast<std::uint64_t>(element_bytes(settings_.type)), group_.size());
  }

  [[nodiscard]] double over_group(double value, mpi::Reduction reduction) const {
    return with_group(settings_, session_.watchdog(), [&] { return group_.all_reduce(value, reduction); });
  }

  [[nodiscard]] bool all_valid(const Attempt& attempt) const {
    return over_group(attempt.is_valid() ? 1 : 0, mpi::Reduction::kMin) > 0;
  }

  /// The ranks agree before each step that would hang if one of them were missing.
  Records set_up() {
    const Seat& seat = session_.seat();
    Attempt attempt = seat.opening;
    const bool group_has_gpus = over_group(seat.backend == "cpu" ? 0 : 1, mpi::Reduction::kMax) > 0;
    if (group_has_gpus && seat.backend == "cpu") attempt = {Status::kError, "this node has no GPU, and others have"};

    const double least_free_bytes = over_group(static_cast<double>(seat.memory.free_bytes), mpi::Reduction::kMin);
    const auto limit_bytes = static_cast<std::uint64_t>(kMemoryPerBuffer * least_free_bytes);
    for (const std::uint64_t asked_bytes : settings_.sizes_bytes) {
      if (rounded(asked_bytes) <= limit_bytes) largest_bytes_ = rounded(asked_bytes);
    }
    if (largest_bytes_ > 0 && group_.size() > 1) {
      attempt.step([&] {
        runner_ = std::make_unique<Runner>(settings_, group_, *seat.device, session_.watchdog(), largest_bytes_);
      });
    }

    Records records;
    if (!attempt.is_valid()) records.findings.push_back(session_.start_failure(attempt.reason));
    if (!all_valid(attempt)) return records;
    const std::uint64_t last_bytes = settings_.sizes_bytes.back();
    if (group_.size() == 1) {
      add_results({last_bytes}, {Status::kSkip, "one rank has nobody to communicate with"}, {}, records);
    } else if (rounded(last_bytes) == 0) {
      add_results({last_bytes}, {Status::kSkip, "every size is too small to share among the ranks"}, {}, records);
    } else {
      can_start_ = true;
      if (runner_) runner_->connect();
      connected_ = runner_ != nullptr;
    }
    return records;
  }

  void measure_size(std::uint64_t bytes, Records& records) {
    if (bytes > largest_bytes_) {
      const Attempt skipped{
          Status::kSkip, fmt::format("a buffer may take only {:.0f}% of a rank's free memory", 100 * kMemoryPerBuffer)};
      add_results({bytes}, skipped, {}, records);
      return;
    }
    measure_message({.bytes = bytes, .in_place = false}, records);
    if (settings_.collective.kind != Kind::kAllToAll || runner_->communicator().has_in_place_all_to_all()) {
      measure_message({.bytes = bytes, .in_place = true}, records);
    }
  }

  void measure_message(const Message& message, Records& records) {
    const std::vector<double> times_s = runner_->time(message);
    add_results(message, verify(message), times_s, records);
  }

  Attempt verify(const Message& message) {
    if (settings_.check_iterations == 0) return {Status::kWarn, "the payload was not verified (-c 0)"};
    const std::int64_t own_wrong = runner_->count_wrong(message);
    const std::int64_t wrong =
        with_group(settings_, session_.watchdog(), [&] { return group_.all_reduce(own_wrong, mpi::Reduction::kSum); });
    if (wrong == 0) return {};
    NodeSet receivers;
    for (const std::string& node : with_group(settings_, session_.watchdog(),
                                              [&] { return group_.gather(own_wrong > 0 ? this_node_name() : ""); })) {
      if (!node.empty()) receivers.insert(node);
    }
    return {Status::kFail,
            fmt::format("wrong answer: {} arrived wrong, on {}", count_of(static_cast<std::size_t>(wrong), "element"),
                        compress_hostlist(receivers))};
  }

  [[nodiscard]] Result blank_result(const Message& message) const {
    Fields params{{"collective", std::string(settings_.collective.name)},
                  {"bytes", static_cast<std::int64_t>(message.bytes)},
                  {"ranks", std::int64_t{group_.size()}},
                  {"scope", std::string(settings_.per_node ? "node" : "cluster")},
                  {"placement", std::string(message.in_place ? "in_place" : "out_of_place")},
                  {"dtype", std::string(name_of(settings_.type))}};
    if (settings_.collective.reduces) params["op"] = std::string(settings_.op.name);
    if (settings_.over_ranks != OverRanks::kMean) {
      params["average"] = std::string(kOverRanksNames.at(static_cast<std::size_t>(settings_.over_ranks)));
    }
    Result result = settings_.per_node ? session_.node_result(params) : session_.cluster_result(params);
    if (connected_) {
      const mpi::CommunicatorInfo info = runner_->communicator().info();
      result.context.insert({{"library", info.library}, {"transport", info.transport}});
    }
    return result;
  }

  void add_results(const Message& message, const Attempt& outcome, const std::vector<double>& times_s,
                   Records& records) const {
    if (group_.rank() != 0) return;
    const Result blank = blank_result(message);
    const auto add = [&](const char* metric, const char* unit, const std::function<double(double)>& from_time) {
      const Result result = with_metric(blank, metric, unit);
      if (times_s.empty()) {
        records.results.push_back(outcome.conclude(result));
        return;
      }
      std::vector<double> samples(times_s.size());
      std::ranges::transform(times_s, samples.begin(), from_time);
      records.results.push_back(outcome.conclude(result, from_time(median(times_s)), spread_of(samples)));
    };
    const auto bytes = static_cast<double>(message.bytes);
    const double factor = bus_factor(settings_.collective.kind, group_.size());
    add("time", "s", [](double time_s) { return time_s; });
    add("algbw", "B/s", [&](double time_s) { return bytes / time_s; });
    add("busbw", "B/s", [&](double time_s) { return bytes / time_s * factor; });
  }

  Session& session_;
  const Settings& settings_;
  const mpi::Group& group_;
  std::uint64_t largest_bytes_ = 0;
  bool can_start_ = false;
  bool connected_ = false;
  std::unique_ptr<Runner> runner_;
};

void measure(Session& session, const Settings& settings) {
  SweepRun sweep(session, settings);
  try {
    sweep.run();
  } catch (const std::exception&) {
    sweep.abandon();
    throw;
  }
}

}  // namespace
}  // namespace collectives

Benchmark this_benchmark() {
  return {.name = "collectives",
          .summary =
              "Measures a collective over NCCL or MPI, with the flags and the bus bandwidth of nccl-tests, and\n"
              "verifies its payload. Start one rank for each GPU.",
          .examples = {"--collective all_reduce -b 8 -e 16M -f 2", "--collective alltoall --scope node -b 1G -e 1G"},
          .options = collectives::declared_options(),
          .uses_communicator = true,
          .table = {.params = {"bytes", "placement", "ranks"}, .metrics = {"time", "algbw", "busbw"}},
          .configure = [](const Options& options) -> Measure {
            return [settings = collectives::read_settings(options)](Session& session) {
              collectives::measure(session, settings);
            };
          }};
}

}  // namespace shakedown::bench
