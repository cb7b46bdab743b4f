#include "bench/gemm/dispatch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <memory>
#include <vector>

namespace shakedown::bench::gemm {
namespace {

using device::Gemm;

/// Small products then fill the multiprocessors that the last wave of another leaves idle.
constexpr std::size_t kStreams = 4;
constexpr int kTimingRounds = 3;

/// An expert's product mostly reads its weights, which Tuning::kByTiming would time from the cache. And there may be
/// hundreds to tune, so each candidate gets only two runs.
std::unique_ptr<device::GemmPlan> plan_expert(Stopwatch& stopwatch, Operands& operands, const Gemm& gemm) {
  device::Stream& stream = stopwatch.stream();
  auto plan = stopwatch.device().plan_gemm(gemm, device::Tuning::kFirstChoice, stream);
  std::vector<double> times_s;
  while (plan->choose_candidate(times_s.size(), stream)) {
    times_s.push_back(stopwatch.time({.timed = 2, .spoiling = Spoiling::kNever}, operands, [&] { plan->run(stream); }));
  }
  plan->choose_candidate(static_cast<std::size_t>(std::ranges::min_element(times_s) - times_s.begin()), stream);
  return plan;
}

class EachExpert {
 public:
  EachExpert(Stopwatch& stopwatch, Operands& operands)
      : main_(stopwatch.stream()), fork_(stopwatch.device().make_event()), gemms_(operands.gemms()) {
    device::Device& device = stopwatch.device();
    while (sides_.size() + 1 < kStreams) sides_.push_back({device.make_stream(), device.make_event()});
    std::map<Likeness, std::shared_ptr<device::GemmPlan>> known;
    for (const Gemm& gemm : gemms_) {
      std::shared_ptr<device::GemmPlan>& plan = known[likeness_of(gemm)];
      if (!plan) plan = plan_expert(stopwatch, operands, gemm);
      plans_.push_back(plan);
    }
  }

  void multiply() {
    main_.record(*fork_);
    for (const Side& side : sides_) side.stream->wait(*fork_);
    for (std::size_t expert = 0; expert < gemms_.size(); ++expert) {
      const std::size_t turn = expert % kStreams;
      plans_[expert]->run(gemms_[expert], turn == 0 ? main_ : *sides_[turn - 1].stream);
    }
    for (const Side& side : sides_) {
      side.stream->record(*side.done);
      main_.wait(*side.done);
    }
  }

 private:
  struct Side {
    std::unique_ptr<device::Stream> stream;
    std::unique_ptr<device::Event> done;
  };
  /// A plan is tuned for its rows and for the alignment of its matrices.
  using Likeness = std::array<std::uintptr_t, 4>;

  static Likeness likeness_of(const Gemm& gemm) {
    const auto offset = [](const device::Matrix& matrix) {
      return reinterpret_cast<std::uintptr_t>(matrix.data) % 256;
    };
    return {static_cast<std::uintptr_t>(gemm.c.rows), offset(gemm.a), offset(gemm.b), offset(gemm.c)};
  }

  device::Stream& main_;
  std::unique_ptr<device::Event> fork_;
  std::vector<Gemm> gemms_;
  std::vector<Side> sides_;
  std::vector<std::shared_ptr<device::GemmPlan>> plans_;
};

}  // namespace

std::optional<Dispatch> plan_single(const Stopwatch& stopwatch, const Gemm& gemm,
                                    std::optional<std::size_t> candidate) {
  device::Stream& stream = stopwatch.stream();
  const std::shared_ptr<device::GemmPlan> plan =
      stopwatch.device().plan_gemm(gemm, candidate ? device::Tuning::kFirstChoice : device::Tuning::kByTiming, stream);
  if (candidate && !plan->choose_candidate(*candidate, stream)) return std::nullopt;
  return Dispatch{plan->description(), [plan, &stream] { plan->run(stream); }};
}

Dispatch plan_grouped(Stopwatch& stopwatch, Operands& operands) {
  Dispatch grouped{"one grouped call", [&] { stopwatch.device().grouped_gemm(operands.gemms(), stopwatch.stream()); }};
  if (stopwatch.device().info().backend == "cpu") return grouped;
  Dispatch each{fmt::format("a tuned product for each expert, on {} streams", kStreams),
                [experts = std::make_shared<EachExpert>(stopwatch, operands)] { experts->multiply(); }};
  if (is_narrow(operands.gemms().front().a.type)) return each;

  double grouped_s = std::numeric_limits<double>::infinity();
  double each_s = grouped_s;
  for (int round = 0; round < kTimingRounds; ++round) {
    grouped_s = std::min(grouped_s, stopwatch.time({.untimed = 1}, operands, grouped.multiply));
    each_s = std::min(each_s, stopwatch.time({.untimed = 1}, operands, each.multiply));
  }
  Dispatch faster = grouped_s <= each_s ? grouped : each;
  faster.description += ", chosen by timing";
  return faster;
}

}  // namespace shakedown::bench::gemm
