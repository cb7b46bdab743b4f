#include "bench/gemm/mamf.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <span>
#include <utility>

#include "core/error.hpp"

namespace shakedown::bench::gemm {
namespace {

/// The share of the time by which each stage ends. The winner has the rest.
constexpr double kShapesEnd = 0.42;
constexpr double kHeatsEnd = 0.62;
constexpr double kAlgorithmsEnd = 0.72;
constexpr double kFinalEnd = 0.88;
/// A trial is at least six products, so a shape slower than this share of the time would overrun it.
constexpr double kSlowestProduct = 0.01;

constexpr std::size_t kShapesInTheHeats = 16;
constexpr std::size_t kShapesGivenEveryAlgorithm = 4;
constexpr std::size_t kMostAlgorithms = 8;
constexpr std::size_t kFinalists = 6;

std::int64_t nearest_side(const SearchSpace& space, double side) {
  const double within = std::clamp(side, real(space.shortest_side), real(space.longest_side));
  return std::llround(within / real(space.step)) * space.step;
}

/// The best two M x N for that many waves: those that fill them, and then those that read the least.
std::vector<Shape> fullest_answers(const SearchSpace& space, std::int64_t waves) {
  const std::int64_t elements = waves * space.units * space.tile_elements;
  std::vector<std::pair<double, Shape>> scored;
  for (std::int64_t m = space.shortest_side; m * m <= elements; m += space.step) {
    const std::int64_t n = elements / m / space.step * space.step;
    if (n > space.longest_side) continue;
    constexpr double kCostOfDoubledAspect = 0.01;
    scored.push_back({kCostOfDoubledAspect * std::log2(real(n) / real(m)) - real(m * n) / real(elements), {m, n}});
  }
  std::sort(scored.begin(), scored.end());
  std::vector<Shape> answers;
  for (const auto& entry : std::span(scored).first(std::min<std::size_t>(2, scored.size())))
    answers.push_back(entry.second);
  return answers;
}

/// Changes of K come first, since they leave the waves as full as they were.
std::vector<Shape> neighbours_of(const SearchSpace& space, const Shape& shape) {
  const auto [m, n, k] = shape;
  std::vector<Shape> shapes{{n, m, k}};
  for (const double factor : {1.2, 0.8, 1.6, 0.6}) shapes.push_back({m, n, nearest_side(space, real(k) * factor)});
  shapes.push_back({nearest_side(space, real(2 * m)), nearest_side(space, real(n) / 2), k});
  shapes.push_back({nearest_side(space, real(m) / 2), nearest_side(space, real(2 * n)), k});
  shapes.push_back({nearest_side(space, real(2 * m)), n, nearest_side(space, real(k) / 2)});
  for (const std::int64_t change : {space.step, -space.step}) {
    shapes.push_back({m, n, nearest_side(space, real(k + change))});
    shapes.push_back({m, nearest_side(space, real(n + change)), k});
    shapes.push_back({nearest_side(space, real(m + change)), n, k});
  }
  return shapes;
}

class Search {
 public:
  Search(const SearchSpace& space, const Probe& probe, double duration_s)
      : space_(space), probe_(probe), start_s_(probe.now_s()), duration_s_(duration_s) {}

  void try_seeds() {
    for (const Shape& shape : space_.seeds) {
      if (!entries_.empty() && is_past(kShapesEnd)) break;
      if (entries_.empty() || space_.step == 0 || is_worth_trying(shape)) try_shape(shape);
    }
    if (entries_.empty()) throw RunError("none of the shapes could be measured");
  }

  /// Takes turns between new ground and the surroundings of the best so far.
  void explore() {
    if (space_.step == 0) return;
    const std::vector<Shape> full_waves = full_wave_shapes(space_, entries_.front().rates.overall());
    for (bool found = true; found && !is_past(kShapesEnd);) {
      found = try_first_of(full_waves);
      for (std::size_t place = 0; place < entries_.size() && !is_past(kShapesEnd); ++place) {
        if (!try_first_of(neighbours_of(space_, entries_[place].trial.shape))) continue;
        found = true;
        break;
      }
    }
  }

  /// The library's first choice is not always its fastest. The best shape gets the others even when time is up.
  void try_algorithms() {
    for (const Entry& leader : leaders(kShapesGivenEveryAlgorithm)) {
      for (std::size_t candidate = 1; candidate < kMostAlgorithms; ++candidate) {
        if (!enter({leader.trial.shape, candidate})) break;
      }
      if (is_past(kAlgorithmsEnd)) break;
    }
  }

  /// The leaders were partly lucky, so they get more bursts. They take turns, so that a drift favours none.
  void play_off(std::size_t players, double end) {
    entries_ = leaders(players);
    for (std::size_t turn = 0; entries_.size() > 1 && !is_past(end); ++turn) {
      Entry& entry = entries_[turn % entries_.size()];
      entry.rates.add(burst_again(entry.trial));
    }
    rank();
  }

  Mamf measure_winner(std::int64_t least_bursts) {
    Mamf mamf{.winner = entries_.front().trial, .shapes_tried = std::ssize(tried_)};
    while (std::ssize(mamf.rates.by_batch()) < least_bursts || !is_past(1)) mamf.rates.add(burst_again(mamf.winner));
    return mamf;
  }

 private:
  struct Entry {
    Trial trial;
    Rates rates;
  };

  [[nodiscard]] bool is_past(double share) const { return probe_.now_s() - start_s_ >= share * duration_s_; }

  [[nodiscard]] bool is_worth_trying(const Shape& shape) const {
    return !tried_.contains(shape) && shape.flop() / entries_.front().rates.overall() <= kSlowestProduct * duration_s_;
  }

  [[nodiscard]] std::vector<Entry> leaders(std::size_t count) const {
    const auto first = std::span(entries_).first(std::min(count, entries_.size()));
    return {first.begin(), first.end()};
  }

  void rank() {
    std::ranges::stable_sort(entries_, std::greater(), [](const Entry& entry) { return entry.rates.overall(); });
  }

  bool enter(const Trial& trial) {
    const std::optional<TimedWork> work = probe_.burst(trial);
    if (!work) return false;
    entries_.push_back({.trial = trial});
    entries_.back().rates.add(*work);
    rank();
    return true;
  }

  void try_shape(const Shape& shape) {
    if (tried_.insert(shape).second) enter({.shape = shape});
  }

  bool try_first_of(const std::vector<Shape>& shapes) {
    const auto shape = std::ranges::find_if(shapes, [this](const Shape& one) { return is_worth_trying(one); });
    if (shape != shapes.end()) try_shape(*shape);
    return shape != shapes.end();
  }

  [[nodiscard]] TimedWork burst_again(const Trial& trial) const {
    const std::optional<TimedWork> work = probe_.burst(trial);
    if (!work) throw RunError("the library no longer offers the algorithm that it had for " + trial.shape.text());
    return *work;
  }

  const SearchSpace& space_;
  const Probe& probe_;
  double start_s_;
  double duration_s_;
  std::set<Shape> tried_;
  /// Fastest first.
  std::vector<Entry> entries_;
};

}  // namespace

SearchSpace gpu_search_space(int multiprocessors) {
  // The best shapes in Stas Bekman's ml-engineering: in BF16 on the H100, B200, A100 SXM and PCIe, GH200, GB200 and
  // B300, and then in FP8 on the H100, H200, GH200, B200, GB200 and B300.
  return {
      .seeds = {{2048, 2048, 13312},
                {1792, 16128, 3072},
                {1024, 10240, 5120},
                {2048, 5120, 6144},
                {1024, 15360, 4096},
                {4096, 9728, 2048},
                {12288, 18432, 1024},
                {1024, 9216, 14336},
                {1280, 4096, 12032},
                {1024, 14336, 14336},
                {15360, 4096, 3072},
                {19456, 5120, 1536},
                {3072, 6144, 7168}},
      .step = 256,
      .shortest_side = 1024,
      .longest_side = 20480,
      .tile_elements = std::int64_t{128} * 256,
      .units = std::max(1, multiprocessors),
      // As those shapes take. A shorter product is mostly its start and end, and a longer one meets the power limit.
      .product_times_s = {140e-6, 280e-6, 90e-6, 560e-6}};
}

SearchSpace small_search_space(int units) {
  return {.seeds = {{256, 256, 256}, {512, 512, 512}, {1024, 1024, 1024}, {2048, 2048, 2048}},
          .step = 64,
          .shortest_side = 128,
          .longest_side = 4096,
          .tile_elements = std::int64_t{192} * 192,
          .units = std::max(1, units),
          .product_times_s = {5e-3, 40e-3}};
}

std::vector<Shape> full_wave_shapes(const SearchSpace& space, double rate) {
  std::vector<Shape> shapes;
  for (const double time_s : space.product_times_s) {
    for (const std::int64_t waves : {1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 48}) {
      for (Shape shape : fullest_answers(space, waves)) {
        shape.k = nearest_side(space, rate * time_s / (2 * real(shape.m * shape.n)));
        shapes.push_back(shape);
      }
    }
  }
  return shapes;
}

Mamf find_mamf(const SearchSpace& space, const Probe& probe, double duration_s, std::int64_t least_bursts) {
  Search search(space, probe, duration_s);
  search.try_seeds();
  search.explore();
  search.play_off(kShapesInTheHeats, kHeatsEnd);
  search.try_algorithms();
  search.play_off(kFinalists, kFinalEnd);
  return search.measure_winner(least_bursts);
}

}  // namespace shakedown::bench::gemm
