#include <algorithm>
#include <cstring>
#include <optional>

#include "bench/membw/measurements.hpp"
#include "bench/membw/rig.hpp"
#include "device/links.hpp"

namespace shakedown::bench::membw {
namespace {

/// One direction between a device and pinned memory. The host makes and checks its own end, so that the link under
/// test has no part in the check.
class Lane {
 public:
  Lane(Rig& rig, const Trial& trial, bool inward, std::optional<int> numa_node)
      : rig_(rig),
        inward_(inward),
        on_device_(rig.allocate(trial)),
        on_host_(rig.device().links().allocate_pinned(device::DataType::kInt64, words_of(trial), numa_node)) {
    if (inward_) {
      const device::FillBits fill{from(), kSeed};
      for (std::int64_t index = 0; index < fill.size(); ++index) fill(index);
    } else {
      rig_.fill(from(), kSeed);
    }
  }

  [[nodiscard]] std::optional<int> numa_node() const { return on_host_.numa_node; }
  void queue_copy(device::Stream& stream) const { rig_.device().copy(from(), to(), stream); }

  void clear() const {
    if (inward_) return rig_.clear(to());
    std::memset(to().data, 0, to().bytes());
  }

  void check() const {
    if (inward_) return rig_.check(to(), kSeed, "after a copy from the host");
    std::int64_t wrong_words = 0;
    const device::CountWrongWords count{to(), kSeed, {&wrong_words, device::DataType::kInt64, 1}};
    for (std::int64_t index = 0; index < count.size(); ++index) count(index);
    require_intact(wrong_words, to(), "after a copy to the host");
  }

  double sample(std::int64_t loops) const {  // NOLINT(modernize-use-nodiscard): a warm-up drops it
    clear();
    const double rate = rig_.time_copies(loops, from(), to());
    check();
    return rate;
  }

 private:
  static constexpr std::uint64_t kSeed = 4;

  [[nodiscard]] device::Span from() const { return inward_ ? on_host_.buffer.span() : on_device_.span(); }
  [[nodiscard]] device::Span to() const { return inward_ ? on_device_.span() : on_host_.buffer.span(); }

  Rig& rig_;
  bool inward_;
  device::Buffer on_device_;
  device::PinnedMemory on_host_;
};

std::vector<double> sample_both_ways(Rig& rig, const Trial& trial, const Lane& timed) {
  const Lane opposite(rig, trial, !trial.test.inward, std::nullopt);
  const auto second_stream = rig.device().make_stream();
  return take_samples(trial, [&](std::int64_t loops) {
    timed.clear();
    opposite.clear();
    const auto interfere = [&](device::Event& start) {
      second_stream->wait(start);
      // Twice as many, so that they outlast the timed ones.
      for (std::int64_t loop = 0; loop < 2 * loops; ++loop) opposite.queue_copy(*second_stream);
    };
    const double seconds = rig.time(
        loops, [&] { timed.queue_copy(rig.stream()); }, interfere);
    second_stream->synchronize();
    timed.check();
    opposite.check();
    return static_cast<double>(loops) * static_cast<double>(trial.bytes) / seconds;
  });
}

// Far memory and a narrow link are equally slow. Only the first gets better with other memory.
void try_other_numa_nodes(Rig& rig, const Trial& trial, const device::HostLink& link, std::optional<int> used,
                          Fields& context) {
  Strings tried;
  double best = 0;
  for (const int node : link.numa_nodes) {
    if (node == used || (!used && link.numa_nodes.size() == 1)) continue;
    const Lane lane(rig, trial, trial.test.inward, node);
    if (lane.numa_node().value_or(node) != node) continue;
    lane.sample(1);
    const double rate = lane.sample(loops_in_sample(trial, 0));
    tried.push_back(std::to_string(node));
    if (rate <= best) continue;
    best = rate;
    context["other_numa_node"] = std::int64_t{node};
    context["other_numa_bandwidth"] = rate;
  }
  if (!tried.empty()) context["other_numa_nodes_tried"] = join(tried, ",");
}

std::vector<double> sample_link(device::Device& device, const Trial& trial, Fields& context) {
  Rig rig(device);
  const device::HostLink link = device.links().host_link();
  if (!link.kind.empty()) context["host_link"] = link.kind;
  if (link.nearest_numa_node) context["nearest_numa_node"] = std::int64_t{*link.nearest_numa_node};

  std::optional<Lane> lane(std::in_place, rig, trial, trial.test.inward, std::nullopt);
  const std::optional<int> used = lane->numa_node();
  if (used) context["numa_node"] = std::int64_t{*used};
  if (trial.test.both_ways) return sample_both_ways(rig, trial, *lane);
  std::vector<double> rates = take_samples(trial, [&](std::int64_t loops) { return lane->sample(loops); });
  lane.reset();
  try_other_numa_nodes(rig, trial, link, used, context);
  return rates;
}

}  // namespace

Result measure_host_copies(const Session& session, const Trial& trial, Attempt attempt) {
  const mpi::Group& node = session.world().node();
  Result result = session.device_result(params_of(trial));
  if (trial.test.both_ways && session.seat().backend == "cpu") {
    attempt.step([&] {
      result.context["device_lacks"] = std::string("copy engines");
      throw Unsupported("a CPU has no copy engines to run two directions at once");
    });
  }
  std::vector<double> rates;
  for (int turn = 0; turn < node.size(); ++turn) {
    if (turn == node.rank()) attempt.step([&] { rates = sample_link(*session.seat().device, trial, result.context); });
    session.waiting([&] { node.quiet_barrier(); });
  }
  return concluded(attempt, std::move(result), std::move(rates));
}

}  // namespace shakedown::bench::membw
