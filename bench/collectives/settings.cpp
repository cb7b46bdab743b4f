#include "bench/collectives/settings.hpp"

#include <array>

namespace shakedown::bench::collectives {
namespace {

using device::DataType;
using mpi::Reduction;

constexpr std::int64_t kMostIterations = 1'000'000'000;

struct TypeName {
  std::string_view name;
  DataType type;
};

/// nccl-tests' names, then ours.
constexpr std::array<TypeName, 11> kTypes{{{"float", DataType::kFp32},
                                           {"double", DataType::kFp64},
                                           {"half", DataType::kFp16},
                                           {"bfloat16", DataType::kBf16},
                                           {"uint8", DataType::kUint8},
                                           {"int32", DataType::kInt32},
                                           {"int64", DataType::kInt64},
                                           {"fp32", DataType::kFp32},
                                           {"fp64", DataType::kFp64},
                                           {"fp16", DataType::kFp16},
                                           {"bf16", DataType::kBf16}}};

constexpr std::array<Operator, 4> kOperators{
    {{"sum", Reduction::kSum}, {"prod", Reduction::kProduct}, {"min", Reduction::kMin}, {"max", Reduction::kMax}}};

Sweep read_sweep(const Options& options) {
  const Sweep sweep{.first_bytes = options.bytes("minbytes"),
                    .last_bytes = options.bytes("maxbytes"),
                    .step_bytes = options.bytes("stepbytes"),
                    .factor = static_cast<std::uint64_t>(options.integer("stepfactor", 1, 1 << 30))};
  if (sweep.first_bytes > sweep.last_bytes) {
    Options::refuse("minbytes", options.text("minbytes") + " is more than --maxbytes, " + options.text("maxbytes"));
  }
  if (sweep.factor > 1 && sweep.first_bytes == 0) Options::refuse("minbytes", "a factor cannot grow 0");
  if (sweep.factor == 1 && sweep.step_bytes == 0) Options::refuse("stepbytes", "must be more than 0");
  return sweep;
}

}  // namespace

std::vector<Option> declared_options() {
  return {
      {"collective", 0, "NAME", "all_reduce", "all_reduce, all_gather, reduce_scatter or alltoall"},
      {"scope", 0, "SCOPE", "cluster", "cluster, or node for a separate group on each node, all at once"},
      {"minbytes", 'b', "SIZE", "32M", "the first size; K, M and G are binary"},
      {"maxbytes", 'e', "SIZE", "32M", "the last size"},
      {"stepbytes", 'i', "SIZE", "1M", "added at each step"},
      {"stepfactor", 'f', "N", "1", "multiplies the size at each step instead, when more than 1"},
      {"iters", 'n', "N", "20", "operations in each timed batch"},
      {"warmup_iters", 'w', "N", "5", "untimed operations before the first batch of each size"},
      {"repeats", 0, "N", "3", "timed batches; the result is their median"},
      {"batch-limit", 0, "DURATION", "", "use fewer operations where a batch would take longer than this"},
      {"check", 'c', "N", "1", "operations whose payload is verified; 0 makes every result a warning"},
      {"average", 'a', "N", "1", "time over ranks: 0 rank 0's, 1 the mean, 2 the least, 3 the most"},
      {"datatype", 'd', "TYPE", "float", "float, double, half, bfloat16, uint8, int32 or int64"},
      {"op", 'o', "OP", "sum", "sum, prod, min or max"},
      {"ngpus", 'g', "N", "1", "GPUs of each rank; only 1"},
      {"nthreads", 't', "N", "1", "communicating threads of each rank; only 1"},
  };
}

Settings read_settings(const Options& options) {
  for (const char* name : {"ngpus", "nthreads"}) {
    if (options.text(name) != "1") Options::refuse(name, "must be 1; start one rank for each GPU instead");
  }
  return {
      .collective = options.row("collective", kCollectives),
      .sizes_bytes = sizes_of(read_sweep(options)),
      .type = options.row("datatype", kTypes).type,
      .op = options.row("op", kOperators),
      .over_ranks = static_cast<OverRanks>(options.integer("average", 0, 3)),
      .per_node = options.choice("scope", {"cluster", "node"}) == "node",
      .iterations = options.integer("iters", 1, kMostIterations),
      .warmup_iterations = options.integer("warmup_iters", 0, kMostIterations),
      .check_iterations = options.integer("check", 0, kMostIterations),
      .repeats = options.integer("repeats", 1, kMostIterations),
      .batch_limit_s = options.given("batch-limit") ? std::optional(options.duration_s("batch-limit")) : std::nullopt};
}

}  // namespace shakedown::bench::collectives
