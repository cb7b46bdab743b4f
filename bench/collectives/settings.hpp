#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "bench/collectives/layout.hpp"
#include "bench/collectives/rules.hpp"
#include "core/options.hpp"
#include "device/views.hpp"
#include "mpi/world.hpp"

namespace shakedown::bench::collectives {

struct Operator {
  std::string_view name;
  mpi::Reduction reduction;
};

/// What stays the same through one sweep of sizes.
struct Case {
  Collective collective;
  device::DataType type;
  Operator op;
  int root = 0;
};

/// The values of -z, in order.
enum class Blocking : std::uint8_t { kNone, kWaitAndBarrier, kWait, kUntimedBarrier };

struct Settings {
  std::vector<Collective> collectives;
  std::vector<device::DataType> types;
  std::vector<Operator> ops;
  /// Absent for each rank in turn.
  std::optional<int> root;
  std::vector<std::uint64_t> sizes_bytes;
  Sweep sweep;
  OverRanks over_ranks;
  Scope scope;
  Nvlink nvlink;
  Blocking blocking;
  std::int64_t iterations;
  std::int64_t warmup_iterations;
  std::int64_t check_iterations;
  std::int64_t repeats;
  /// 0 for ever.
  std::int64_t cycles;
  std::optional<double> batch_limit_s;
  std::optional<double> timeout_s;
  /// Absent when the node's ports decide.
  std::optional<bool> expects_rdma;
  std::optional<double> nic_bytes_per_s;
  bool nccl_table;

  /// Every combination asked for, when the largest group has `ranks`.
  [[nodiscard]] std::vector<Case> cases(int ranks) const;
};

/// As nccl-tests spells it: "float".
std::string_view nccl_name(device::DataType type);

std::vector<Option> declared_options();
/// Throws InputError.
Settings read_settings(const Options& options);

}  // namespace shakedown::bench::collectives
