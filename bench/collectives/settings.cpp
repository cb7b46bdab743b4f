#include "bench/collectives/settings.hpp"

#include <algorithm>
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

constexpr std::size_t kDistinctTypes = 7;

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

bool means_all(const Options& options, const std::string& name) { return to_lower(options.text(name)) == "all"; }

std::vector<Collective> read_collectives(const Options& options) {
  Strings names{"all"};
  for (const Collective& collective : kCollectives) names.emplace_back(collective.name);
  std::vector<Collective> chosen;
  for (const std::string& name :
       options.given("collective") ? options.choices("collective", names) : Strings{options.text("collective")}) {
    for (const Collective& collective : kCollectives) {
      const bool is_new = std::ranges::find(chosen, collective.kind, &Collective::kind) == chosen.end();
      if (is_new && (name == "all" || name == collective.name)) chosen.push_back(collective);
    }
  }
  return chosen;
}

std::vector<DataType> read_types(const Options& options) {
  if (!means_all(options, "datatype")) return {options.row("datatype", kTypes).type};
  std::vector<DataType> types;
  for (std::size_t index = 0; index < kDistinctTypes; ++index) types.push_back(kTypes.at(index).type);
  return types;
}

/// Flags that pasted commands often carry, at the one value that changes nothing.
void refuse_other_modes(const Options& options) {
  for (const char* name : {"ngpus", "nthreads"}) {
    if (options.text(name) != "1") Options::refuse(name, "must be 1; start one rank for each GPU instead");
  }
  if (options.text("agg_iters") != "1") Options::refuse("agg_iters", "must be 1; operations are not grouped");
  for (const char* name : {"cudagraph", "local_register", "report_cputime"}) {
    if (options.text(name) != "0") Options::refuse(name, "must be 0; that mode of nccl-tests is not offered");
  }
  static_cast<void>(options.boolean("parallel_init"));
}

std::optional<double> read_timeout_s(const Options& options) {
  const double timeout_s = options.duration_s("timeout");
  return timeout_s > 0 ? std::optional(timeout_s) : std::nullopt;
}

std::optional<double> read_nic_rate(const Options& options) {
  if (!options.given("nic-gbps")) return std::nullopt;
  return static_cast<double>(options.integer("nic-gbps", 1, 100'000)) * 1e9 / 8;
}

}  // namespace

std::vector<Case> Settings::cases(int ranks) const {
  std::vector<Case> all;
  for (const Collective& collective : collectives) {
    const int first_root = collective.has_root ? root.value_or(0) : 0;
    const int last_root = collective.has_root ? root.value_or(ranks - 1) : 0;
    for (const DataType type : types) {
      for (std::size_t op = 0; op < (collective.reduces ? ops.size() : 1); ++op) {
        for (int rank = first_root; rank <= last_root; ++rank) all.push_back({collective, type, ops[op], rank});
      }
    }
  }
  return all;
}

std::string_view nccl_name(DataType type) { return std::ranges::find(kTypes, type, &TypeName::type)->name; }

std::vector<Option> declared_options() {
  return {
      {"collective", 0, "NAME", "all_reduce",
       "all_reduce, all_gather, reduce_scatter, alltoall, broadcast, reduce, sendrecv or all; may be repeated", true},
      {"scope", 0, "SCOPE", "cluster",
       "cluster; or groups that run all at once: node, rail, domain (each NVLink domain), cross-domain, or doubling "
       "(groups of 1, 2, 4... nodes, up to the cluster)"},
      {"nvlink", 0, "WHERE", "on", "on; node, to keep it within nodes; or off, to send everything over the NICs"},
      {"format", 0, "NAME", "table", "table, or nccl-tests for the table of that program"},
      {"expect-rdma", 0, "WHEN", "auto", "whether sockets are a finding: yes, no, or auto where there are RDMA ports"},
      {"nic-gbps", 0, "N", "", "the NIC rate of each GPU, for the report (default: from the RDMA ports)"},
      {"minbytes", 'b', "SIZE", "32M", "the first size; K, M and G are binary"},
      {"maxbytes", 'e', "SIZE", "32M", "the last size"},
      {"stepbytes", 'i', "SIZE", "1M", "added at each step"},
      {"stepfactor", 'f', "N", "1", "multiplies the size at each step instead, when more than 1"},
      {"iters", 'n', "N", "20", "operations in each timed batch"},
      {"warmup_iters", 'w', "N", "5", "untimed operations before the first batch of each size"},
      {"repeats", 0, "N", "3", "timed batches; the result is their median"},
      {"batch-limit", 0, "DURATION", "", "use fewer operations where a batch would take longer than this"},
      {"check", 'c', "N", "1",
       "untimed operations to verify, besides every timed one; 0 verifies none, and makes every result a warning"},
      {"average", 'a', "N", "1", "time over ranks: 0 rank 0's, 1 the mean, 2 the least, 3 the most"},
      {"datatype", 'd', "TYPE", "float", "float, double, half, bfloat16, uint8, int32, int64 or all"},
      {"op", 'o', "OP", "sum", "sum, prod, min, max or all"},
      {"root", 'r', "RANK", "0", "of a broadcast or a reduce, within its group; or all"},
      {"blocking", 'z', "N", "0",
       "after each operation: 0 go on, 1 wait and meet at a barrier, 2 wait, 3 as 1 with the barrier untimed"},
      {"run_cycles", 'N', "N", "1", "times to run the whole sweep; 0 for ever"},
      {"timeout", 'T', "DURATION", "0", "end the run when one batch takes this long, and name the ranks; 0 for never"},
      {"ngpus", 'g', "N", "1", "GPUs of each rank; only 1"},
      {"nthreads", 't', "N", "1", "communicating threads of each rank; only 1"},
      {"agg_iters", 'm', "N", "1", "only 1"},
      {"cudagraph", 'G', "N", "0", "only 0"},
      {"local_register", 'R', "N", "0", "only 0"},
      {"report_cputime", 'C', "N", "0", "only 0"},
      {"parallel_init", 'p', "N", "0", "0 or 1, which are the same with one GPU a rank"},
  };
}

Settings read_settings(const Options& options) {
  refuse_other_modes(options);
  const Sweep sweep = read_sweep(options);
  const std::string expects_rdma = options.choice("expect-rdma", {"auto", "yes", "no"});
  Settings settings{
      .collectives = read_collectives(options),
      .types = read_types(options),
      .ops = means_all(options, "op") ? std::vector(kOperators.begin(), kOperators.end())
                                      : std::vector{options.row("op", kOperators)},
      .sizes_bytes = sizes_of(sweep),
      .sweep = sweep,
      .over_ranks = static_cast<OverRanks>(options.integer("average", 0, 3)),
      .scope = options.row("scope", kScopes).scope,
      .nvlink = options.row("nvlink", kNvlinkModes).nvlink,
      .blocking = static_cast<Blocking>(options.integer("blocking", 0, 3)),
      .iterations = options.integer("iters", 1, kMostIterations),
      .warmup_iterations = options.integer("warmup_iters", 0, kMostIterations),
      .check_iterations = options.integer("check", 0, kMostIterations),
      .repeats = options.integer("repeats", 1, kMostIterations),
      .cycles = options.integer("run_cycles", 0, kMostIterations),
      .batch_limit_s = options.given("batch-limit") ? std::optional(options.duration_s("batch-limit")) : std::nullopt,
      .timeout_s = read_timeout_s(options),
      .expects_rdma = expects_rdma == "auto" ? std::nullopt : std::optional(expects_rdma == "yes"),
      .nic_bytes_per_s = read_nic_rate(options),
      .nccl_table = options.choice("format", {"table", "nccl-tests"}) == "nccl-tests"};
  if (!means_all(options, "root")) settings.root = static_cast<int>(options.integer("root", 0, kMostIterations));
  if (settings.scope == Scope::kDoubling && settings.cycles == 0) {
    Options::refuse("run_cycles", "with 0, --scope doubling would never leave its first world");
  }
  return settings;
}

}  // namespace shakedown::bench::collectives
