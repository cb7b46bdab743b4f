#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.hpp"
#include "core/options.hpp"

namespace shakedown::bench::io {

struct Access {
  std::string_view name;
  bool writes;
  bool random;
};

struct Settings {
  Path directory;
  Access access;
  std::size_t block_bytes;
  /// In each rank's file.
  std::uint64_t blocks;
  /// "psync" or "io_uring".
  std::string engine;
  std::size_t depth;
  bool direct;
  /// Without it, one pass over the file.
  std::optional<double> runtime_s;
  double ramp_s;

  [[nodiscard]] std::uint64_t file_bytes() const { return blocks * block_bytes; }
};

std::vector<Option> declared_options();
/// Throws InputError.
Settings read_settings(const Options& options);

}  // namespace shakedown::bench::io
