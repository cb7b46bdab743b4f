#include "bench/gemm/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/install_paths.hpp"

namespace shakedown::bench::gemm {
namespace {

struct NamedMode {
  const char* name;
  Mode mode;
};
constexpr std::array<NamedMode, 3> kModes{
    {{"shape", Mode::kShape}, {"grouped", Mode::kGrouped}, {"mamf", Mode::kMamf}}};

std::vector<analysis::Model> parse_model(const std::string& name_or_path) {
  analysis::Model model = analysis::load_model(name_or_path, share_dir() / "etc/models");
  if (!model.experts)
    throw InputError(fmt::format("{} has no [experts], and so no grouped GEMM", printable(model.name)));
  return {model};
}

/// Appends what `parse` makes of each of the option's values.
template <class Item, class Parse>
void read_each(const Options& options, const std::string& name, const Parse& parse, std::vector<Item>& items) {
  try {
    for (const std::string& text : options.texts(name)) std::ranges::copy(parse(text), std::back_inserter(items));
  } catch (const InputError& error) {
    Options::refuse(name, error.what());
  }
}

std::vector<Precision> read_precisions(const Options& options) {
  Strings names;
  for (const Precision& precision : kPrecisions) names.emplace_back(precision.name);
  names.emplace_back("all");
  std::vector<Precision> precisions;
  for (const std::string& name : options.choices("dtype", names)) {
    if (name == "all") return {kPrecisions.begin(), kPrecisions.end()};
    precisions.push_back(precision_named(name));
  }
  return precisions;
}

void refuse_options_of_other_modes(const Options& options, Mode mode) {
  for (const char* name : {"model", "projection", "routing", "tokens", "experts"}) {
    if (options.given(name) && mode != Mode::kGrouped) Options::refuse(name, "needs --mode grouped");
  }
  for (const char* name : {"shape", "sweep"}) {
    if (options.given(name) && mode == Mode::kGrouped)
      Options::refuse(name, "a grouped GEMM takes its shapes from --model");
  }
  if (options.given("cache") && mode == Mode::kMamf)
    Options::refuse("cache", "MAMF is always measured with a flushed cache");
}

/// Results tell models apart by their names alone.
void refuse_namesakes(const std::vector<analysis::Model>& models) {
  for (const analysis::Model& model : models) {
    if (std::ranges::count(models, model.name, &analysis::Model::name) == 1) continue;
    Options::refuse("model", fmt::format("two models are named '{}'", printable(model.name)));
  }
}

void add_grouped_defaults(Settings& settings, bool on_real_gpu) {
  if (settings.models.empty()) {
    for (const std::string& name :
         on_real_gpu ? Strings{"deepseek-v3", "kimi-k2", "gpt-oss-120b"} : Strings{"tiny-moe"}) {
      settings.models.push_back(parse_model(name).front());
    }
  }
  if (settings.tokens.empty()) settings.tokens = parse_sizes(on_real_gpu ? "512,4096,32768" : "64,1024");
  if (settings.projections.empty()) settings.projections = {"gate_up", "down"};
  if (settings.routings.empty()) settings.routings = {"even", "skewed"};
}

}  // namespace

std::vector<Option> declared_options() {
  return {
      {"mode", 0, "NAME", "shape", "shape, grouped for the experts of a model, or mamf to search for the best shape"},
      {"dtype", 0, "TYPE", "",
       "fp64, fp32, tf32, fp16, bf16, fp8, mxfp8, nvfp4 or all; may be repeated (default: bf16 on a GPU, otherwise "
       "fp32)",
       true},
      {"shape", 0, "MxNxK", "", "may be repeated (default: 8192x8192x8192 on a GPU, otherwise 1024x1024x1024)", true},
      {"sweep", 0, "SIZES", "",
       "cubes of these sizes, or SIZESxSIZESxSIZES; 256..4096 doubles, 256..4096+256 adds, and commas make a list",
       true},
      {"duration", 0, "DURATION", "",
       "time to measure each case for (default: 3s; grouped 1s; mamf 2m on a GPU, otherwise 10s)"},
      {"warmup", 0, "DURATION", "", "time to run it for first (default: a quarter of the duration)"},
      {"repeats", 0, "N", "5", "the least number of timed batches, however long they take"},
      {"cache", 0, "STATE", "flushed", "flushed before each product, or warm to run them back to back"},
      {"model", 0, "NAME", "",
       "grouped: a built-in model or a .toml file; may be repeated (default: deepseek-v3, kimi-k2 and gpt-oss-120b on "
       "a "
       "GPU, otherwise tiny-moe)",
       true},
      {"tokens", 0, "SIZES", "", "grouped: batch sizes (default: 512,4096,32768 on a GPU, otherwise 64,1024)", true},
      {"projection", 0, "NAME", "", "grouped: gate_up or down (default: both)", true},
      {"routing", 0, "NAME", "", "grouped: even or skewed (default: both)", true},
      {"experts", 0, "N", "", "grouped: the most experts that a device holds (default: all of the model's)"},
  };
}

Settings read_settings(const Options& options) {
  Settings settings{.mode = options.row("mode", kModes).mode,
                    .precisions = read_precisions(options),
                    .shape_texts = options.texts("shape"),
                    .cache = options.choice("cache", {"flushed", "warm"}) == "warm" ? Cache::kWarm : Cache::kFlushed,
                    .repeats = options.integer("repeats", 1, 1'000'000),
                    .projections = options.choices("projection", {"gate_up", "down"}),
                    .routings = options.choices("routing", {"even", "skewed"})};
  refuse_options_of_other_modes(options, settings.mode);
  if (options.given("duration")) settings.duration_s = options.duration_s("duration");
  if (options.given("warmup")) settings.warmup_s = options.duration_s("warmup");
  if (options.given("experts")) settings.most_experts = options.integer("experts", 1, 1'000'000);
  const auto one_shape = [](const std::string& text) { return std::array{parse_shape(text)}; };
  read_each(options, "shape", one_shape, settings.shapes);
  read_each(options, "sweep", parse_sweep, settings.shapes);
  read_each(options, "tokens", parse_sizes, settings.tokens);
  read_each(options, "model", parse_model, settings.models);
  refuse_namesakes(settings.models);
  std::ranges::copy(options.texts("sweep"), std::back_inserter(settings.shape_texts));
  return settings;
}

Settings with_defaults(Settings settings, bool on_real_gpu) {
  if (settings.precisions.empty()) settings.precisions = {precision_named(on_real_gpu ? "bf16" : "fp32")};
  double duration_s = 3;
  if (settings.mode == Mode::kGrouped) {
    add_grouped_defaults(settings, on_real_gpu);
    duration_s = 1;
  } else if (settings.mode == Mode::kMamf) {
    duration_s = on_real_gpu ? 120 : 10;
  } else if (settings.shapes.empty()) {
    settings.shapes = {on_real_gpu ? Shape{8192, 8192, 8192} : Shape{1024, 1024, 1024}};
  }
  settings.duration_s = settings.duration_s.value_or(duration_s);
  settings.warmup_s = settings.warmup_s.value_or(*settings.duration_s / 4);
  return settings;
}

}  // namespace shakedown::bench::gemm
