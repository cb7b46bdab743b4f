#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

// The conventions of nccl-tests, so that figures can be compared with its own.
namespace shakedown::bench::collectives {

enum class Kind : std::uint8_t { kAllReduce, kAllGather, kReduceScatter, kAllToAll, kBroadcast, kReduce, kSendReceive };

struct Collective {
  std::string_view name;
  Kind kind;
  bool reduces = false;
  bool has_root = false;
  /// Its buffer is a chunk for each rank.
  bool is_chunked = false;
};

inline constexpr std::array<Collective, 7> kCollectives{{
    {.name = "all_reduce", .kind = Kind::kAllReduce, .reduces = true},
    {.name = "all_gather", .kind = Kind::kAllGather, .is_chunked = true},
    {.name = "reduce_scatter", .kind = Kind::kReduceScatter, .reduces = true, .is_chunked = true},
    {.name = "alltoall", .kind = Kind::kAllToAll, .is_chunked = true},
    {.name = "broadcast", .kind = Kind::kBroadcast, .has_root = true},
    {.name = "reduce", .kind = Kind::kReduce, .reduces = true, .has_root = true},
    {.name = "sendrecv", .kind = Kind::kSendReceive},
}};

struct Sweep {
  std::uint64_t first_bytes = 0;
  std::uint64_t last_bytes = 0;
  /// Added at each step, unless `factor` is more than 1.
  std::uint64_t step_bytes = 0;
  std::uint64_t factor = 1;
};

/// The sizes asked for, rising. Throws InputError when there are more than 10,000.
std::vector<std::uint64_t> sizes_of(const Sweep& sweep);

/// The size that is run and reported: that of the larger of a rank's two buffers. It is rounded down to whole
/// elements, and where each rank has a chunk, to chunks of a multiple of 16 bytes. It can be 0.
std::uint64_t rounded_bytes(Kind kind, std::uint64_t asked_bytes, std::uint64_t element_bytes, int ranks);

/// Bus bandwidth over algorithm bandwidth.
double bus_factor(Kind kind, int ranks);

/// The values of -a, in order.
enum class OverRanks : std::uint8_t { kRankZero, kMean, kMin, kMax };
inline constexpr std::array<std::string_view, 4> kOverRanksNames{"rank0", "mean", "min", "max"};

double combine(OverRanks rule, const std::vector<double>& time_of_rank_s);

}  // namespace shakedown::bench::collectives
