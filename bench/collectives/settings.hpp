#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "bench/collectives/rules.hpp"
#include "core/options.hpp"
#include "device/views.hpp"
#include "mpi/world.hpp"

namespace shakedown::bench::collectives {

struct Operator {
  std::string_view name;
  mpi::Reduction reduction;
};

struct Settings {
  Collective collective;
  std::vector<std::uint64_t> sizes_bytes;
  device::DataType type;
  Operator op;
  OverRanks over_ranks;
  bool per_node;
  std::int64_t iterations;
  std::int64_t warmup_iterations;
  std::int64_t check_iterations;
  std::int64_t repeats;
  std::optional<double> batch_limit_s;
};

std::vector<Option> declared_options();
/// Throws InputError.
Settings read_settings(const Options& options);

}  // namespace shakedown::bench::collectives
