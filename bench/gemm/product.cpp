#include "bench/gemm/product.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "bench/harness/attempt.hpp"
#include "core/time.hpp"
#include "device/inspect.hpp"

namespace shakedown::bench::gemm {
namespace {

using device::DataType;
using device::Order;

/// Long enough that the gap before a batch does not count, and short enough for the spread to show throttling.
constexpr double kLongestBatchS = 0.25;
constexpr double kBatchesWanted = 10;

}  // namespace

Product::Product(device::Device& device, const Problem& problem)
    : device_(device),
      problem_(problem),
      stream_(device.make_stream()),
      start_(device.make_event()),
      end_(device.make_event()),
      a_(device.allocate(problem.type, problem.shape.m * problem.shape.k)),
      b_(device.allocate(problem.type, problem.shape.k * problem.shape.n)),
      c_(device.allocate(problem.type, problem.shape.m * problem.shape.n)),
      first_answer_(device.allocate(problem.type, c_.span().count)),
      differences_(device.allocate(DataType::kInt64, 1)),
      // Both inputs run along K, as in a linear layer. Tensor cores are fastest that way.
      gemm_{.a = a_.span().matrix(problem.shape.m, problem.shape.k, Order::kRowMajor),
            .b = b_.span().matrix(problem.shape.k, problem.shape.n, Order::kColumnMajor),
            .c = c_.span().matrix(problem.shape.m, problem.shape.n, Order::kRowMajor)} {
  // Zeros or small integers would draw less power, and so run faster than real work does.
  device_.launch(device::FillNormal{.target = a_.span(), .seed = 1}, *stream_);
  device_.launch(device::FillNormal{.target = b_.span(), .seed = 2}, *stream_);
  device_.launch(device::FillConstant{.target = differences_.span(), .value = 0}, *stream_);
  plan_ = device_.plan_gemm(gemm_, device::Tuning::kByTiming, *stream_);
  time_batch(1);
  device_.copy(c_.span(), first_answer_.span(), *stream_);
  check_checksums();
}

Rates Product::repeat(double duration_s, std::int64_t least_batches) {
  const double batch_s =
      std::min(kLongestBatchS, duration_s / std::max(kBatchesWanted, static_cast<double>(least_batches)));
  const double end_s = monotonic_time_s() + duration_s;
  Rates rates;
  double total_flop = 0;
  double total_s = 0;
  while (std::ssize(rates.by_batch) < least_batches || monotonic_time_s() < end_s) {
    const auto products = std::max<std::int64_t>(1, std::llround(batch_s / product_s_));
    const double flop = static_cast<double>(products) * problem_.flop();
    const double time_s = time_batch(products);
    total_flop += flop;
    total_s += time_s;
    rates.by_batch.push_back(flop / time_s);
    rates.overall = total_flop / total_s;
    check_answer_is_unchanged();
  }
  return rates;
}

// Compares C w with A (B w), in FP64 and without the library under test.
void Product::check_checksums() {
  std::vector<double> signs(static_cast<std::size_t>(problem_.shape.n));
  std::int64_t index = 0;
  for (double& sign : signs) sign = device::random_bits(3, index++) % 2 == 0 ? 1 : -1;
  const device::Buffer w = device_.allocate(DataType::kFp64, problem_.shape.n);
  device::upload(device_, std::move(signs), w.span(), *stream_);

  const auto multiply = [this](const device::Matrix& matrix, const device::Buffer& vector) {
    device::Buffer product = device_.allocate(DataType::kFp64, matrix.rows);
    device_.launch(device::MultiplyVector{matrix, vector.span(), product.span()}, *stream_);
    stream_->synchronize();
    return product;
  };
  const std::vector<double> found = download(device_, multiply(gemm_.c, w).span(), *stream_);
  const std::vector<double> expected = download(device_, multiply(gemm_.a, multiply(gemm_.b, w)).span(), *stream_);

  const double tolerance = problem_.checksum_tolerance();
  for (std::size_t row = 0; row < found.size(); ++row) {
    // Written so that NaN fails.
    if (std::abs(found[row] - expected[row]) <= tolerance) continue;
    throw WrongAnswer(fmt::format("wrong answer: the checksum of row {} is {:.6g}, and should be {:.6g} within {:.2g}",
                                  row, found[row], expected[row], tolerance));
  }
}

// So that a product which was never written cannot pass on an earlier answer.
void Product::spoil_answer() {
  device_.launch(device::FillConstant{c_.span(), std::numeric_limits<double>::quiet_NaN()}, *stream_);
}

double Product::time_batch(std::int64_t products) {
  spoil_answer();
  const double host_start_s = monotonic_time_s();
  stream_->record(*start_);
  for (std::int64_t product = 0; product < products; ++product) plan_->run(*stream_);
  stream_->record(*end_);
  const double device_s = end_->seconds_since(*start_);
  product_s_ = std::max(1e-9, (monotonic_time_s() - host_start_s) / static_cast<double>(products));
  return device_s;
}

// Allocates nothing, unlike device::count_differences, since an idle GPU would cool and then run too fast.
void Product::check_answer_is_unchanged() {
  std::array<std::int64_t, 1> differences{};
  device_.launch(device::CountDifferences{c_.span(), first_answer_.span(), differences_.span()}, *stream_);
  device_.copy(differences_.span(), device::host_span(differences), *stream_);
  stream_->synchronize();
  if (differences[0] == 0) return;
  throw WrongAnswer(fmt::format("wrong answer: {} of {} elements changed between repeats of the same product",
                                differences[0], c_.span().count));
}

}  // namespace shakedown::bench::gemm
