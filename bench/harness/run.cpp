#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <mutex>

#include "bench/harness/benchmark.hpp"
#include "bench/harness/command_line.hpp"
#include "bench/harness/session.hpp"
#include "core/process.hpp"
#include "core/time.hpp"
#include "device/backend.hpp"
#include "mpi/communicator.hpp"
#include "node/observer.hpp"

namespace shakedown::bench {
namespace {

/// What the launcher says of this process, before MPI can.
struct Launch {
  int rank = 0;
  int ranks = 1;
};

Launch read_launch() {
  for (const auto& [rank_name, size_name] : {std::pair{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                             {"PMI_RANK", "PMI_SIZE"},
                                             {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}) {
    const auto rank = parse_integer(environment_value(rank_name));
    const auto size = parse_integer(environment_value(size_name));
    if (rank && size) return {static_cast<int>(*rank), static_cast<int>(*size)};
  }
  return {};
}

/// The node's job record, taken by the main thread or by the watchdog.
class NodeWatch {
 public:
  JobRecord snapshot(const std::string& phase) {
    const std::scoped_lock lock(mutex_);
    return observer_.snapshot(phase);
  }

 private:
  std::mutex mutex_;
  node::Observer observer_;
};

/// One rank of a run, from the start of MPI to its end.
class Rank {
 public:
  Rank(const Benchmark& benchmark, const std::string& program, const Request& request, const Launch& launch)
      : benchmark_(benchmark),
        program_(program),
        request_(request),
        launch_(launch),
        watchdog_({program, request.deadline_s, request.records_dir, request.json}, launch.rank, launch.ranks == 1) {}

  int run(const std::string& bad_usage) {
    const mpi::Threads threads = benchmark_.times_mpi ? mpi::Threads::kUndeclared : mpi::Threads::kDeclared;
    const auto world = watchdog_.waiting([threads] { return std::make_unique<mpi::World>(threads); });
    if (world->size() > 1) watchdog_.set_rank(world->rank());
    try {
      const int status = agree_to_start(*world, bad_usage) ? measure(*world) : kExitBadInput;
      watchdog_.set_phase("ending MPI");
      return watchdog_.waiting([&] { return static_cast<int>(world->all_reduce(status * 1.0, mpi::Reduction::kMax)); });
    } catch (const std::exception& error) {
      watchdog_.report_error(error.what());
      if (world->size() > 1) mpi::World::abort(kExitCouldNotRun);
      return kExitCouldNotRun;
    }
  }

 private:
  /// Ranks with bad usage come here too: the launcher would kill rank 0 before it spoke if one of them left first.
  bool agree_to_start(const mpi::World& world, const std::string& bad_usage) {
    watchdog_.set_phase("opening the records");
    std::string problem = bad_usage;
    if (problem.empty() && world.size() == 1 && launch_.ranks > 1) {
      throw RunError(fmt::format("{} tasks were launched, but MPI sees each alone; try srun --mpi=pmix, or mpirun",
                                 launch_.ranks));
    }
    if (problem.empty() && world.rank() == 0) {
      try {
        output_.emplace(benchmark_.table, request_.json, request_.records_dir);
      } catch (const RunError& error) {
        problem = fmt::format("--records: {}", error.what());
      }
    }
    const Strings problems = watchdog_.waiting([&] { return world.all_gather(problem); });
    const auto first = std::ranges::find_if_not(problems, &std::string::empty);
    if (first == problems.end()) return true;
    if (world.rank() == 0 && bad_usage.empty()) print_error(program_, *first);
    return false;
  }

  int measure(const mpi::World& world) {
    std::shared_ptr<NodeWatch> watch;
    if (request_.records_dir && world.local_rank() == 0) {
      watch = std::make_shared<NodeWatch>();
      watchdog_.set_last_look([watch] { return watch->snapshot("end"); });
    }
    seat_ = take_seat(world, request_, benchmark_.uses_device, watchdog_);
    Session session(benchmark_.name, world, seat_, watchdog_, output_ ? &*output_ : nullptr);
    const auto record_nodes = [&](const std::string& phase) {
      session.begin_phase("the survey of the nodes");
      session.report(watch ? Records{.jobs = {watch->snapshot(phase)}} : Records{});
    };

    record_nodes("start");
    bool refused = false;
    try {
      request_.measure(session);
    } catch (const Refusal& refusal) {
      refused = true;
      report_refusal(refusal);
    }
    record_nodes("end");
    watchdog_.set_last_look(nullptr);

    if (!output_) return kExitGood;
    output_->keep({.progress = {{.phase = "done", .finished = true, .time_unix_s = unix_time_s()}}});
    return refused ? kExitBadInput : output_->exit_status();
  }

  void report_refusal(const Refusal& refusal) {
    if (!output_) return;
    print_error(program_, refusal.what());
    output_->keep({.findings = {{.check = "benchmark-error",
                                 .status = Status::kError,
                                 .reason = refusal.what(),
                                 .simulated = seat_.simulated}}});
  }

  const Benchmark& benchmark_;
  const std::string& program_;
  const Request& request_;
  Launch launch_;
  Watchdog watchdog_;
  std::optional<Output> output_;
  /// Here, so that an error is reported before the device is closed, which may hang.
  Seat seat_;
};

int run_or_throw(const Benchmark& benchmark, const std::string& program, const Strings& arguments) {
  const Launch launch = read_launch();
  Request request;
  std::string bad_usage;
  try {
    request = parse_command_line(benchmark, arguments);
  } catch (const InputError& error) {
    bad_usage = fmt::format("{} (see --help)", error.what());
    const bool keep_off_mpi = launch.ranks == 1 || std::ranges::count(arguments, "--check-libraries") > 0;
    if (launch.rank == 0 || keep_off_mpi) print_error(program, bad_usage);
    if (keep_off_mpi) return kExitBadInput;
  }
  if (!request.answer.empty()) {
    if (launch.rank == 0) print(request.answer);
    return kExitGood;
  }
  if (request.check_libraries) {
    const bool on_gpus = benchmark.uses_device && resolve_backend(request.backend) == "cuda";
    if (on_gpus) device::load_cuda_backend();
    if (on_gpus && benchmark.uses_communicator) mpi::require_nccl();
    return kExitGood;
  }
  // As errors, a closed pipe and a limit on file size still let the rank clean up.
  for (const int signal_number : {SIGPIPE, SIGXFSZ}) static_cast<void>(std::signal(signal_number, SIG_IGN));
  return Rank(benchmark, program, request, launch).run(bad_usage);
}

}  // namespace

int run_benchmark(const Benchmark& benchmark, const Strings& arguments) {
  const std::string program = "shakedown-" + benchmark.name;
  try {
    return run_or_throw(benchmark, program, arguments);
  } catch (const std::exception& error) {
    print_error(program, fmt::format("on {}: {}", this_node_name(), error.what()));
    return exit_status_for(error);
  }
}

}  // namespace shakedown::bench
