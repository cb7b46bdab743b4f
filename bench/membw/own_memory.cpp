#include <fmt/core.h>

#include <limits>
#include <optional>

#include "bench/membw/measurements.hpp"
#include "bench/membw/rig.hpp"
#include "device/inspect.hpp"

namespace shakedown::bench::membw {
namespace {

using device::DataType;

/// A matrix of whole numbers up to 255 times a vector of signs. FP32 holds every partial sum exactly, so the answer
/// has no tolerance, whatever order the library adds in.
class Gemv {
 public:
  Gemv(device::Device& device, const Trial& trial)
      : rig_(device),
        columns_(trial.bytes < kSmallestWideBytes ? kNarrowColumns : kWideColumns),
        rows_(trial.bytes / element_bytes(DataType::kFp32) / columns_),
        elements_(device.allocate(DataType::kFp32, rows_ * columns_)),
        vector_(device.allocate(DataType::kFp32, columns_)),
        product_(device.allocate(DataType::kFp32, rows_)),
        matrix_(elements_.span().matrix(rows_, columns_, device::Order::kRowMajor)) {
    std::vector<double> signs(static_cast<std::size_t>(columns_));
    std::int64_t index = 0;
    for (double& sign : signs) sign = device::random_bits(1, index++) % 2 == 0 ? 1 : -1;
    upload(device, std::move(signs), vector_.span(), rig_.stream());

    // Each row is the one above it, moved by one. So the right answer comes from other memory than the matrix's.
    const device::Buffer sequence = device.allocate(DataType::kUint8, rows_ + columns_);
    const device::Matrix original{sequence.span().data, DataType::kUint8, rows_, columns_, 1, 1};
    device.launch(device::FillPattern{sequence.span(), device::Pattern::of_rank(2, 0)}, rig_.stream());
    device.launch(device::Convert{.from = original, .to = matrix_}, rig_.stream());
    device.launch(device::MultiplyVector{original, vector_.span(), product_.span()}, rig_.stream());
    expected_ = download(device, product_.span(), rig_.stream());
    // The library's first call allocates and loads, which must not happen behind the gate.
    multiply();
    check();
  }

  double sample(std::int64_t loops) {
    rig_.device().launch(device::FillConstant{product_.span(), std::numeric_limits<double>::quiet_NaN()},
                         rig_.stream());
    const double seconds = rig_.time(loops, [this] { multiply(); });
    check();
    const std::size_t bytes = elements_.span().bytes() + vector_.span().bytes() + product_.span().bytes();
    return static_cast<double>(loops) * static_cast<double>(bytes) / seconds;
  }

  [[nodiscard]] std::string shape() const { return fmt::format("{}x{}", rows_, columns_); }

 private:
  static constexpr std::int64_t kNarrowColumns = 1024;
  static constexpr std::int64_t kWideColumns = 8192;
  static constexpr std::int64_t kSmallestWideBytes = 256 << 20;

  void multiply() { rig_.device().multiply_vector(matrix_, vector_.span(), product_.span(), rig_.stream()); }

  void check() {
    const std::vector<double> found = download(rig_.device(), product_.span(), rig_.stream());
    for (std::size_t row = 0; row < found.size(); ++row) {
      if (found[row] == expected_[row]) continue;
      throw WrongAnswer(fmt::format("wrong answer: row {} of the GEMV is {}, and should be exactly {}", row, found[row],
                                    expected_[row]));
    }
  }

  Rig rig_;
  std::int64_t columns_;
  std::int64_t rows_;
  device::Buffer elements_;
  device::Buffer vector_;
  device::Buffer product_;
  device::Matrix matrix_;
  std::vector<double> expected_;
};

class Copy {
 public:
  Copy(device::Device& device, const Trial& trial)
      : rig_(device), from_(rig_.allocate(trial)), to_(rig_.allocate(trial)) {
    rig_.fill(from_.span(), kSeed);
  }

  double sample(std::int64_t loops) {
    rig_.clear(to_.span());
    const double rate = rig_.time_copies(loops, from_.span(), to_.span());
    rig_.check(to_.span(), kSeed, "after a copy within the device");
    return rate;
  }

 private:
  static constexpr std::uint64_t kSeed = 3;

  Rig rig_;
  device::Buffer from_;
  device::Buffer to_;
};

template <class Work>
Result measure(const Session& session, const Trial& trial, Attempt attempt) {
  Result result = session.device_result(params_of(trial));
  std::optional<Work> work;
  attempt.step([&] {
    work.emplace(*session.seat().device, trial);
    const auto cache_bytes = static_cast<std::int64_t>(session.seat().device->info().cache_bytes);
    if (trial.bytes < uncached_bytes(cache_bytes)) result.context["may_be_cached"] = true;
    if constexpr (requires { work->shape(); }) result.context["shape"] = work->shape();
  });
  // Ranks on CPUs share the memory's bandwidth, so every sample starts together.
  std::vector<double> rates = take_samples(trial, [&](std::int64_t loops) {
    double rate = 0;
    session.waiting([&] { session.world().node().quiet_barrier(); });
    attempt.step([&] { rate = work->sample(loops); });
    return rate;
  });
  return concluded(attempt, std::move(result), std::move(rates));
}

}  // namespace

Result measure_own_memory(const Session& session, const Trial& trial, Attempt attempt) {
  return trial.test.kind == Kind::kGemv ? measure<Gemv>(session, trial, std::move(attempt))
                                        : measure<Copy>(session, trial, std::move(attempt));
}

}  // namespace shakedown::bench::membw
