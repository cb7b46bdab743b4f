#include "bench/harness/benchmark.hpp"

#include <fmt/core.h>

#include "bench/gemm/product.hpp"
#include "bench/harness/session.hpp"
#include "core/units.hpp"

namespace shakedown::bench {
namespace gemm {
namespace {

using device::DataType;
using Level = device::Support::Level;

/// The rest is left to the library's workspace, and on a CPU to the system.
constexpr double kUsableMemory = 0.9;

struct Settings {
  /// Empty when the choice is left to the kind of device.
  std::vector<DataType> types;
  std::vector<Shape> shapes;
  double duration_s = 0;
  double warmup_s = 0;
  std::int64_t repeats = 0;
};

Settings read_settings(const Options& options) {
  Settings settings{.duration_s = options.duration_s("duration"), .repeats = options.integer("repeats", 1, 1'000'000)};
  settings.warmup_s = options.given("warmup") ? options.duration_s("warmup") : settings.duration_s / 4;
  for (const std::string& name : options.choices("dtype", {"fp32", "bf16"})) {
    settings.types.push_back(device::parse_data_type(name));
  }
  try {
    for (const std::string& text : options.texts("shape")) settings.shapes.push_back(parse_shape(text));
  } catch (const InputError& error) {
    Options::refuse("shape", error.what());
  }
  return settings;
}

std::vector<Problem> list_problems(Settings settings, const Seat& seat) {
  const bool on_real_gpu = seat.backend != "cpu" && !seat.simulated;
  if (settings.types.empty()) settings.types = {on_real_gpu ? DataType::kBf16 : DataType::kFp32};
  if (settings.shapes.empty()) settings.shapes = {on_real_gpu ? Shape{8192, 8192, 8192} : Shape{1024, 1024, 1024}};
  std::vector<Problem> problems;
  for (const DataType type : settings.types) {
    for (const Shape& shape : settings.shapes) problems.push_back({type, shape});
  }
  return problems;
}

/// Why the problem does not fit in that much memory, or nothing.
std::string lack_of_memory(const Problem& problem, bool emulated, double memory_bytes, std::string_view which) {
  const double needed_bytes = problem.memory_bytes(emulated);
  if (needed_bytes <= kUsableMemory * memory_bytes) return "";
  return fmt::format("the {} needs {}, and may take {:.0f}% of the {} {}", problem.description(),
                     format_bytes(static_cast<std::uint64_t>(needed_bytes)), 100 * kUsableMemory,
                     format_bytes(static_cast<std::uint64_t>(memory_bytes)), which);
}

/// A shape that fits no device is the user's mistake. One that fits only some is an error of the others.
void refuse_what_fits_nowhere(const Session& session, const std::vector<Problem>& problems) {
  const auto own_bytes = static_cast<double>(session.seat().memory.total_bytes);
  const double most_bytes =
      session.waiting([&] { return session.world().all_reduce(own_bytes, mpi::Reduction::kMax); });
  std::string lack;
  for (const Problem& problem : problems) {
    if (most_bytes > 0 && lack.empty()) lack = lack_of_memory(problem, false, most_bytes, "that a rank has");
  }
  lack = session.waiting([&] { return session.world().broadcast(lack); });
  if (!lack.empty()) throw Refusal("--shape: " + lack);
}

Result measure_problem(Session& session, const Settings& settings, const Problem& problem) {
  const Seat& seat = session.seat();
  Result result = with_metric(session.device_result({{"dtype", std::string(name_of(problem.type))},
                                                     {"m", problem.shape.m},
                                                     {"n", problem.shape.n},
                                                     {"k", problem.shape.k}}),
                              "rate", "FLOP/s");
  session.begin_phase(problem.description());
  Attempt attempt = seat.opening;
  std::unique_ptr<Product> product;
  attempt.step([&] {
    const device::Support support = seat.device->gemm_support({problem.type, problem.type});
    if (support.level == Level::kUnsupported) throw Unsupported(support.reason);
    const bool emulated = support.level == Level::kEmulated;
    if (emulated) result.context["emulated"] = support.reason;
    const std::string lack = lack_of_memory(problem, emulated, static_cast<double>(seat.memory.free_bytes), "free");
    if (!lack.empty()) throw RunError(lack);
    product = std::make_unique<Product>(*seat.device, problem);
    result.context["algorithm"] = product->algorithm();
  });

  // All devices work at once, as they share the node's power and cooling, and none pauses after warming up.
  session.start_together();
  std::optional<double> rate;
  std::optional<Spread> spread;
  attempt.step([&] {
    product->repeat(settings.warmup_s, 0);
    const Rates rates = product->repeat(settings.duration_s, settings.repeats);
    rate = rates.overall;
    spread = spread_of(rates.by_batch);
  });
  return attempt.conclude(result, rate, spread);
}

void measure(Session& session, const Settings& settings) {
  const std::vector<Problem> problems = list_problems(settings, session.seat());
  refuse_what_fits_nowhere(session, problems);
  for (const Problem& problem : problems) session.report({.results = {measure_problem(session, settings, problem)}});
}

}  // namespace
}  // namespace gemm

Benchmark this_benchmark() {
  return {
      .name = "gemm",
      .summary =
          "Measures the rate of matrix multiplication on every device at once, through cuBLASLt or OpenBLAS,\n"
          "and checks the answers. Start one rank for each GPU.",
      .examples = {"--dtype fp32 --shape 2048x2048x2048", "--dtype bf16 --shape 2048x2048x13312 --duration 30s --json"},
      .options = {{.name = "dtype",
                   .value_name = "TYPE",
                   .help = "fp32 or bf16; may be repeated (default: bf16 on a GPU, otherwise fp32)",
                   .repeatable = true},
                  {.name = "shape",
                   .value_name = "MxNxK",
                   .help = "may be repeated (default: 8192x8192x8192 on a GPU, otherwise 1024x1024x1024)",
                   .repeatable = true},
                  {"duration", 0, "DURATION", "3s", "time to measure each shape for"},
                  {"warmup", 0, "DURATION", "", "time to run it for first (default: a quarter of the duration)"},
                  {"repeats", 0, "N", "5", "the least number of timed batches, however long they take"}},
      .table = {.params = {"dtype", "m", "n", "k"}, .metrics = {"rate"}},
      .configure = [](const Options& options) -> Measure {
        return [settings = gemm::read_settings(options)](Session& session) { gemm::measure(session, settings); };
      }};
}

}  // namespace shakedown::bench
