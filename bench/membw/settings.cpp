#include "bench/membw/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "core/units.hpp"

namespace shakedown::bench::membw {
namespace {

constexpr std::int64_t kMebibyte = 1 << 20;
constexpr std::int64_t kUsualBytes = 512 * kMebibyte;
constexpr std::int64_t kGranuleBytes = 4096;
/// With twice as many the other way, a sample still fits a stream's queue, which cannot drain while it is gated.
constexpr std::int64_t kMaxLoops = 128;
/// The rest is left to the system, and to GEMV's vectors.
constexpr double kUsableMemory = 0.9;
/// For a GPU's streams, its libraries, and the rounding of what it shares.
constexpr double kGpuReserveBytes = 80.0 * kMebibyte;

std::int64_t default_bytes(const Test& test, Hardware hardware, std::int64_t cache_bytes) {
  if (hardware == Hardware::kSimulatedGpu) return kMebibyte / 4;
  if (test.kind == Kind::kHost || test.kind == Kind::kPeer) return kUsualBytes;
  // A GPU reads 512 MiB in under 0.1 ms, of which the kernel's start and end would be a large share.
  const std::int64_t bytes = hardware == Hardware::kGpu && test.kind == Kind::kGemv ? 4 * kUsualBytes : kUsualBytes;
  return std::max(bytes, uncached_bytes(cache_bytes));
}

}  // namespace

// STREAM's rule.
std::int64_t uncached_bytes(std::int64_t cache_bytes) {
  return cache_bytes > 0 ? 4 * cache_bytes / kGranuleBytes * kGranuleBytes : kUsualBytes;
}

std::string Trial::description() const {
  return fmt::format("{} of {}", test.name, format_bytes(static_cast<std::uint64_t>(bytes)));
}

std::vector<Trial> Settings::trials_on(Hardware hardware, std::int64_t cache_bytes) const {
  std::vector<Trial> trials;
  trials.reserve(tests.size());
  for (const Test& test : tests)
    trials.push_back({test, bytes.value_or(default_bytes(test, hardware, cache_bytes)), loops, samples});
  return trials;
}

std::vector<Option> declared_options() {
  return {
      {.name = "test",
       .value_name = "NAME",
       .help = "gemv, copy, host_to_device, device_to_host, peer_write (these five by default), peer_read, "
               "host_to_device_bidirectional or device_to_host_bidirectional; may be repeated",
       .repeatable = true},
      {"size", 0, "SIZE", "", "of each buffer (default: 512M; 2G for gemv on a GPU; more where a cache is very large)"},
      {"loops", 0, "N", "16", "copies or products in a sample"},
      {"samples", 0, "N", "3", "timed samples; the value is their median"}};
}

Settings read_settings(const Options& options) {
  Settings settings{.loops = options.integer("loops", 1, kMaxLoops), .samples = options.integer("samples", 1, 10'000)};
  Strings names;
  for (const Test& test : kTests) names.emplace_back(test.name);
  const Strings chosen = options.choices("test", names);
  for (const Test& test : kTests) {
    if (chosen.empty() ? test.by_default : std::ranges::count(chosen, test.name) > 0) settings.tests.push_back(test);
  }
  if (options.given("size")) {
    const auto bytes = static_cast<std::int64_t>(
        std::min<std::uint64_t>(options.bytes("size"), std::numeric_limits<std::int64_t>::max()));
    if (bytes < kGranuleBytes)
      Options::refuse("size", "it must be at least 4K; a number alone is bytes, so write 512M for 512 MiB");
    settings.bytes = bytes / kGranuleBytes * kGranuleBytes;
  }
  return settings;
}

std::int64_t largest_size(const Test& test, const Room& room) {
  const double host_buffers = test.kind != Kind::kHost ? 0 : (test.both_ways ? 2 : 1);
  const double device_buffers = test.kind == Kind::kHost ? host_buffers : (test.kind == Kind::kGemv ? 1 : 2);
  const double usable_bytes = kUsableMemory * static_cast<double>(room.device_bytes);
  double bytes = usable_bytes / (device_buffers + host_buffers);
  if (room.host_bytes) {
    bytes = std::max(0.0, usable_bytes - kGpuReserveBytes) / device_buffers;
    if (host_buffers > 0) bytes = std::min(bytes, kUsableMemory * static_cast<double>(*room.host_bytes) / host_buffers);
  }
  return static_cast<std::int64_t>(bytes) / kGranuleBytes * kGranuleBytes;
}

std::string advice_on_size(std::int64_t largest_bytes) {
  if (largest_bytes < kGranuleBytes) return "no size fits";
  const auto step = std::max<std::int64_t>(
      kGranuleBytes, static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(largest_bytes))) / 32);
  std::int64_t count = largest_bytes / step * step / 1024;
  std::string_view suffixes = "KMGT";
  for (; count % 1024 == 0 && suffixes.size() > 1; suffixes.remove_prefix(1)) count /= 1024;
  return fmt::format("the largest --size that fits is {}{}", count, suffixes.front());
}

}  // namespace shakedown::bench::membw
