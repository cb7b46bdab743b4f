#include "bench/harness/benchmark.hpp"

#include <fmt/core.h>

#include <random>
#include <set>

#include "bench/harness/session.hpp"
#include "bench/io/file_system.hpp"
#include "bench/io/scratch.hpp"
#include "bench/io/workload.hpp"
#include "core/hostlist.hpp"
#include "core/process.hpp"
#include "core/units.hpp"

namespace shakedown::bench {
namespace io {
namespace {

using mpi::Reduction;

/// Others need the file system too, and a nearly full one is slow.
constexpr double kUsableSpace = 0.9;
constexpr double kMostCached = 0.1;

/// What one rank did.
struct Share {
  Attempt attempt;
  Mount mount;
  Meter meter{std::nullopt};
};

/// What a group of ranks did.
struct Total {
  /// The worst rank's.
  Attempt outcome;
  /// The nodes with that outcome.
  NodeSet nodes;
  double iops = 0;
  std::vector<double> iops_by_window;
};

void check_space(const Session& session, const Settings& settings, const Mount& mount) {
  const int sharers = mount.is_local() ? session.seat().ranks_on_host : session.world().size();
  const auto room_bytes = free_bytes(settings.directory, mount);
  const double needed_bytes = static_cast<double>(settings.file_bytes()) * sharers;
  if (!room_bytes || needed_bytes <= kUsableSpace * static_cast<double>(*room_bytes)) return;
  throw RunError(fmt::format("not enough space in {}: {} of {} may take only {:.0f}% of the {} free; lower --size",
                             settings.directory.string(), count_of(static_cast<std::size_t>(sharers), "file"),
                             format_bytes(settings.file_bytes()), 100 * kUsableSpace, format_bytes(*room_bytes)));
}

void find_file_system(Session& session, const Settings& settings, Share& share) {
  session.begin_phase("the check of " + settings.directory.string());
  share.attempt.step([&] { share.mount = mount_of(settings.directory); });
  const double found = share.attempt.is_valid() ? 1 : 0;
  if (session.waiting([&] { return session.world().all_reduce(found, Reduction::kMax); }) == 0) {
    throw Refusal("--directory: " + share.attempt.reason);
  }
  if (share.attempt.is_valid()) session.watchdog().set_part("mount " + share.mount.point.string(), false);
  share.attempt.step([&] { check_space(session, settings, share.mount); });
}

Attempt check_eviction(const Settings& settings, const Mount& mount, const OpenFile& file) {
  if (settings.access.writes || settings.direct || mount.is_memory()) return {};
  const double cached = cached_part(file.descriptor, settings.file_bytes()).value_or(0);
  if (cached <= kMostCached) return {};
  return {Status::kWarn, fmt::format("{:.0f}% of the file stayed in the page cache; use --direct=1", 100 * cached)};
}

void do_share(Session& session, const Settings& settings, Share& share) {
  Attempt& attempt = share.attempt;
  Scratch scratch(session.watchdog());
  std::unique_ptr<Workload> workload;
  const auto phase = [&](const std::string& name, const std::function<void()>& work) {
    session.begin_phase(name);
    session.start_together();
    attempt.step(work);
  };

  phase("the creation of the files", [&] {
    const std::uint64_t seed =
        (std::uint64_t{std::random_device()()} << 32) + static_cast<unsigned>(session.world().rank());
    workload = std::make_unique<Workload>(settings, scratch.create(settings.directory, settings.direct), seed);
    workload->lay_out();
    workload->evict();
  });
  phase("the warm-up", [&] {
    if (settings.ramp_s > 0) workload->run(settings.ramp_s);
    workload->evict();
    attempt = check_eviction(settings, share.mount, workload->file());
  });
  phase(fmt::format("{} of {} blocks", settings.access.name, format_bytes(settings.block_bytes)),
        [&] { share.meter = workload->run(settings.runtime_s); });
  phase("the verification of the files", [&] { workload->verify(); });
  session.begin_phase("the removal of the files");
}

/// Complete on the group's rank 0.
Total add_up(const mpi::Group& group, const Settings& settings, const Share& share) {
  Total total;
  const auto own_status = static_cast<std::int64_t>(share.attempt.status);
  // A warning ranks above a skip, but must not lend it a value.
  const bool any_invalid = group.all_reduce(share.attempt.is_valid() ? 0.0 : 1.0, Reduction::kMax) > 0;
  const bool counts = !any_invalid || !share.attempt.is_valid();
  total.outcome.status = static_cast<Status>(group.all_reduce(counts ? own_status : 0, Reduction::kMax));
  const bool is_worst = share.attempt.status == total.outcome.status;
  for (const std::string& text : group.gather(is_worst ? this_node_name() + '\n' + share.attempt.reason : "")) {
    if (text.empty()) continue;
    if (total.nodes.empty()) total.outcome.reason = text.substr(text.find('\n') + 1);
    total.nodes.insert(text.substr(0, text.find('\n')));
  }
  if (any_invalid) return total;

  // As in fio, all the work over the longest time. A sum of rates would hide a slow rank.
  const double elapsed_s = group.all_reduce(share.meter.elapsed_s, Reduction::kMax);
  const auto operations = group.all_reduce(share.meter.latencies.samples(), Reduction::kSum);
  total.iops = static_cast<double>(operations) / elapsed_s;

  const double window_s = Meter::window_s(settings.runtime_s);
  std::vector<std::int64_t> windows = share.meter.operations_by_window;
  windows.resize(static_cast<std::size_t>(elapsed_s / window_s));
  for (const std::int64_t count : group.all_reduce(windows, Reduction::kSum)) {
    total.iops_by_window.push_back(static_cast<double>(count) / window_s);
  }
  if (total.iops_by_window.empty()) total.iops_by_window = {total.iops};
  return total;
}

Fields params_of(const Settings& settings, int ranks, const std::string& scope) {
  return {{"rw", std::string(settings.access.name)},
          {"bs", static_cast<std::int64_t>(settings.block_bytes)},
          {"direct", settings.direct},
          {"ioengine", settings.engine},
          {"iodepth", static_cast<std::int64_t>(settings.depth)},
          {"size", static_cast<std::int64_t>(settings.file_bytes())},
          {"ranks", std::int64_t{ranks}},
          {"scope", scope}};
}

Result on_mount(Result result, const Mount& mount) {
  if (mount.point.empty()) return result;
  result.component = "mount " + mount.point.string();
  result.context.insert({{"file_system", mount.type}, {"mount_source", mount.source}});
  return result;
}

void add_rates(const Result& blank, const Settings& settings, const Total& total, Records& records) {
  const auto add = [&](const char* metric, const char* unit, double per_operation) {
    std::vector<double> samples = total.iops_by_window;
    for (double& sample : samples) sample *= per_operation;
    records.results.push_back(
        total.outcome.conclude(with_metric(blank, metric, unit), total.iops * per_operation,
                               samples.empty() ? std::nullopt : std::optional(spread_of(samples))));
  };
  add("bandwidth", "B/s", static_cast<double>(settings.block_bytes));
  add("iops", "IO/s", 1);
}

void report_total(Session& session, const Settings& settings, const Share& share) {
  const mpi::World& world = session.world();
  const Total total = session.waiting([&] { return add_up(world, settings, share); });
  const LatencyHistogram latencies(
      session.waiting([&] { return world.all_reduce(share.meter.latencies.counts(), Reduction::kSum); }));
  const Strings types =
      session.waiting([&] { return world.gather(share.mount.point.empty() ? "" : share.mount.type); });
  Records records;
  if (world.rank() == 0) {
    Result blank = on_mount(session.cluster_result(params_of(settings, world.size(), "total")), share.mount);
    // One path can lead to different file systems, as on a node that lost its mount.
    std::set<std::string> distinct(types.begin(), types.end());
    distinct.erase("");
    blank.context["file_system"] = join({distinct.begin(), distinct.end()}, ", ");
    if (!total.outcome.is_valid()) blank.nodes.assign(total.nodes.begin(), total.nodes.end());
    add_rates(blank, settings, total, records);
    for (const double percent : {50.0, 90.0, 99.0, 99.9}) {
      if (!total.outcome.is_valid()) break;
      records.results.push_back(total.outcome.conclude(with_metric(blank, fmt::format("latency_p{:g}", percent), "s"),
                                                       latencies.percentile_ns(percent) / 1e9));
    }
  }
  session.report(records);
}

void report_nodes(Session& session, const Settings& settings, const Share& share) {
  const mpi::World& world = session.world();
  const Total total = session.waiting([&] { return add_up(world.node(), settings, share); });
  Records records;
  if (world.local_rank() == 0) {
    Fields params = params_of(settings, world.size(), "node");
    params["node_ranks"] = std::int64_t{world.local_size()};
    add_rates(on_mount(session.node_result(params), share.mount), settings, total, records);
  }
  session.report(records);
}

void measure(Session& session, const Settings& settings) {
  Share share;
  find_file_system(session, settings, share);
  do_share(session, settings, share);
  session.begin_phase("the merging of the results");
  report_total(session, settings, share);
  if (session.world().nodes().size() > 1) report_nodes(session, settings, share);
}

}  // namespace
}  // namespace io

Benchmark this_benchmark() {
  return {
      .name = "io",
      .summary =
          "Measures a file system with a file for each rank, with fio's option names, and verifies the data.\n"
          "Reads start from an evicted cache, and writes count their fsync.",
      .examples = {"--directory=/scratch --rw=randread --bs=4k --size=256M --ioengine=psync --runtime=3",
                   "--directory=/scratch --rw=write --bs=1M --size=4G --ioengine=io_uring --iodepth=8 --direct=1"},
      .options = io::declared_options(),
      .uses_device = false,
      .table = {.params = {"scope"}, .metrics = {"bandwidth", "iops", "latency_p50", "latency_p99", "latency_p99.9"}},
      .configure = [](const Options& options) -> Measure {
        return [settings = io::read_settings(options)](Session& session) { io::measure(session, settings); };
      }};
}

}  // namespace shakedown::bench
