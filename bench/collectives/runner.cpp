#include "bench/collectives/runner.hpp"

#include <algorithm>

#include "core/time.hpp"
#include "device/inspect.hpp"

namespace shakedown::bench::collectives {
namespace {

using device::DataType;
using device::Pattern;
using device::Span;

constexpr std::int64_t kMostTurns = 4096;

std::int64_t elements_in(std::uint64_t bytes, DataType type) {
  return static_cast<std::int64_t>(bytes) / element_bytes(type);
}

/// Leaves any value of a pattern as it is.
double neutral_value(mpi::Reduction reduction, DataType type) {
  if (reduction == mpi::Reduction::kProduct) return 1;
  if (reduction != mpi::Reduction::kMin) return 0;
  if (type == DataType::kUint8) return 255;
  return type == DataType::kFp16 ? 0x1p15 : 0x1p30;
}

}  // namespace

Runner::Runner(const Settings& settings, const mpi::Group& group, device::Device& device, Watchdog& watchdog,
               std::uint64_t largest_bytes)
    : settings_(settings),
      group_(group),
      device_(device),
      watchdog_(watchdog),
      stream_(device.make_stream()),
      send_(device.allocate(settings.type, elements_in(largest_bytes, settings.type))),
      receive_(device.allocate(settings.type, send_.span().count)) {
  // Memory that was never written may have no pages yet, or hold denormals, which a CPU adds slowly.
  for (const Span span : {send_.span(), receive_.span()}) {
    device_.launch(device::FillPattern{span, Pattern::of_rank(0, group.rank())}, *stream_);
  }
  stream_->synchronize();
}

void Runner::connect() {
  communicator_ = with_group(settings_, watchdog_, [this] { return mpi::connect(group_, device_); });
}

std::vector<double> Runner::time(const Message& message) {
  // nccl-tests moves through its buffers to defeat the GPU's cache. MPI benchmarks stay in one place.
  const std::int64_t room = send_.span().count / elements_in(message.bytes, settings_.type);
  const std::int64_t count = device_.info().backend == "cpu" ? 1 : std::min({room, settings_.iterations, kMostTurns});
  std::vector<Operands> turns;
  for (std::int64_t turn = 0; turn < count; ++turn) turns.push_back(operands(message, turn));

  return with_group(settings_, watchdog_, [&] {
    const std::int64_t most = most_operations(turns);
    const std::int64_t iterations = std::min(settings_.iterations, most);
    run(turns, std::min(settings_.warmup_iterations, most));
    std::vector<double> times_s;
    for (std::int64_t repeat = 0; repeat < settings_.repeats; ++repeat) {
      group_.barrier();
      run(turns, 1);
      group_.barrier();
      const double start_s = monotonic_time_s();
      run(turns, iterations);
      const double own_s = (monotonic_time_s() - start_s) / static_cast<double>(iterations);
      times_s.push_back(combine(settings_.over_ranks, group_.all_gather(own_s)));
    }
    return times_s;
  });
}

std::int64_t Runner::most_operations(const std::vector<Operands>& turns) {
  const std::int64_t asked = std::max(settings_.iterations, settings_.warmup_iterations);
  if (!settings_.batch_limit_s) return asked;
  // The first operation of a size may have to open connections.
  run(turns, 1);
  group_.barrier();
  const double start_s = monotonic_time_s();
  run(turns, 1);
  const double operation_s = group_.all_reduce(monotonic_time_s() - start_s, mpi::Reduction::kMax);
  return static_cast<std::int64_t>(
      std::clamp(*settings_.batch_limit_s / std::max(operation_s, 1e-9), 1.0, static_cast<double>(asked)));
}

std::int64_t Runner::count_wrong(const Message& message) {
  const Operands checked = operands(message, 0);
  std::int64_t wrong = 0;
  for (std::int64_t check = 0; check < settings_.check_iterations; ++check) {
    // No answer holds a 0, so an element that never arrives is wrong.
    device_.launch(device::FillConstant{checked.receive, 0}, *stream_);
    const Pattern expected = fill(checked, ++checks_made_);
    stream_->synchronize();
    with_group(settings_, watchdog_, [&] { run({checked}, 1); });
    wrong += count_mismatches(device_, checked.receive, expected, *stream_);
  }
  return wrong;
}

Runner::Operands Runner::operands(const Message& message, std::int64_t turn) const {
  const std::int64_t count = elements_in(message.bytes, settings_.type);
  const Span receive = receive_.span().slice(turn * count, count);
  const Span send = message.in_place ? receive : send_.span().slice(turn * count, count);
  const std::int64_t chunk = count / group_.size();
  const std::int64_t chunk_start = message.in_place ? chunk * group_.rank() : 0;
  if (settings_.collective.kind == Kind::kAllGather) return {send.slice(chunk_start, chunk), receive};
  if (settings_.collective.kind == Kind::kReduceScatter) return {send, receive.slice(chunk_start, chunk)};
  return {send, receive};
}

void Runner::start(const Operands& operands) {
  switch (settings_.collective.kind) {
    case Kind::kAllReduce:
      communicator_->all_reduce(operands.send, operands.receive, settings_.op.reduction, *stream_);
      break;
    case Kind::kAllGather:
      communicator_->all_gather(operands.send, operands.receive, *stream_);
      break;
    case Kind::kReduceScatter:
      communicator_->reduce_scatter(operands.send, operands.receive, settings_.op.reduction, *stream_);
      break;
    case Kind::kAllToAll:
      communicator_->all_to_all(operands.send, operands.receive, *stream_);
      break;
  }
}

void Runner::run(const std::vector<Operands>& turns, std::int64_t operations) {
  auto turn = turns.begin();
  for (std::int64_t operation = 0; operation < operations; ++operation) {
    start(*turn);
    if (++turn == turns.end()) turn = turns.begin();
  }
  communicator_->wait(*stream_);
}

Pattern Runner::fill(const Operands& operands, std::uint64_t seed) {
  const int rank = group_.rank();
  const Kind kind = settings_.collective.kind;
  if (!settings_.collective.reduces) {
    device_.launch(device::FillPattern{operands.send, Pattern::of_rank(seed, rank)}, *stream_);
    const std::int64_t chunk = operands.receive.count / group_.size();
    return Pattern::gathered(seed, chunk, kind == Kind::kAllToAll ? rank * chunk : 0);
  }
  const std::int64_t first = kind == Kind::kReduceScatter ? rank * operands.receive.count : 0;
  if (settings_.op.reduction != mpi::Reduction::kSum) {
    fill_for_selection(operands.send, seed);
    return Pattern::of_rank(seed, 0, first);
  }
  device_.launch(device::FillPattern{operands.send, Pattern::summand(seed, rank, group_.size())}, *stream_);
  return Pattern::sum(seed, group_.size(), first);
}

// For a product, a minimum or a maximum: each rank decides one stretch of the answer, and is neutral elsewhere.
// The stretch is its neighbour's chunk, so that a reduce-scatter has to move it.
void Runner::fill_for_selection(Span send, std::uint64_t seed) {
  const int stretch = (group_.rank() + 1) % group_.size();
  const std::int64_t first = send.count * stretch / group_.size();
  const std::int64_t end = send.count * (stretch + 1) / group_.size();
  device_.launch(device::FillConstant{send, neutral_value(settings_.op.reduction, send.type)}, *stream_);
  device_.launch(device::FillPattern{send.slice(first, end - first), Pattern::of_rank(seed, 0, first)}, *stream_);
}

}  // namespace shakedown::bench::collectives
