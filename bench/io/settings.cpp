#include "bench/io/settings.hpp"

#include <algorithm>
#include <array>

namespace shakedown::bench::io {
namespace {

constexpr std::array<Access, 4> kAccesses{
    {{"read", false, false}, {"write", true, false}, {"randread", false, true}, {"randwrite", true, true}}};

constexpr std::uint64_t kMostBytesInFlight = std::uint64_t{1} << 30;
constexpr double kLongestDefaultRampS = 2;

std::size_t read_block_bytes(const Options& options) {
  const std::uint64_t bytes = options.bytes("bs");
  if (bytes == 0 || bytes % 8 != 0 || bytes > kMostBytesInFlight) {
    Options::refuse("bs", "must be a multiple of 8 bytes, from 8 to 1G");
  }
  if (options.boolean("direct") && bytes % 512 != 0) Options::refuse("bs", "direct I/O needs a multiple of 512 bytes");
  if (options.bytes("size") < bytes) Options::refuse("size", "is less than one block (--bs)");
  return bytes;
}

}  // namespace

std::vector<Option> declared_options() {
  return {
      {"directory", 0, "DIR", ".", "a folder on the file system to measure; each rank makes and removes its own in it"},
      {"rw", 0, "MODE", "read", "read, write, randread or randwrite"},
      {"bs", 0, "SIZE", "4k", "bytes in each operation; k, M and G are binary"},
      {"size", 0, "SIZE", "256M", "of each rank's file"},
      {"ioengine", 0, "NAME", "psync", "psync or io_uring"},
      {"iodepth", 0, "N", "1", "operations in flight, with io_uring"},
      {.name = "direct", .value_name = "0|1", .default_value = "0", .help = "use O_DIRECT", .bare_value = "1"},
      {"runtime", 0, "DURATION", "", "go over the file again and again for this long (default: once)"},
      {"ramp_time", 0, "DURATION", "", "untimed work before that (default: a tenth of the runtime, at most 2s)"},
  };
}

Settings read_settings(const Options& options) {
  const std::size_t block_bytes = read_block_bytes(options);
  const std::string engine = options.choice("ioengine", {"psync", "io_uring"});
  const auto depth = static_cast<std::size_t>(options.integer("iodepth", 1, 4096));
  // As in fio, a runtime of 0 is none.
  const double runtime_s = options.given("runtime") ? options.duration_s("runtime") : 0;
  Settings settings{.directory = options.text("directory"),
                    .access = options.row("rw", kAccesses),
                    .block_bytes = block_bytes,
                    .blocks = options.bytes("size") / block_bytes,
                    .engine = engine,
                    .depth = engine == "psync" ? 1 : depth,
                    .direct = options.boolean("direct"),
                    .runtime_s = runtime_s > 0 ? std::optional(runtime_s) : std::nullopt,
                    .ramp_s = options.given("ramp_time") ? options.duration_s("ramp_time")
                                                         : std::min(runtime_s / 10, kLongestDefaultRampS)};
  if (settings.directory.empty()) Options::refuse("directory", "needs the name of a folder");
  if (settings.depth * block_bytes > kMostBytesInFlight) Options::refuse("iodepth", "times --bs is more than 1G");
  return settings;
}

}  // namespace shakedown::bench::io
