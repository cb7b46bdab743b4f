#include "health/telemetry/archive.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "core/time.hpp"

namespace shakedown::health {
namespace {

constexpr std::string_view kNameShape = "0000-00-00.jsonl";

std::string name_of_day(double unix_s) {
  return format_utc(std::max(unix_s, 0.0)).substr(0, kNameShape.find('.')) + ".jsonl";
}

bool names_a_day(const std::string& name) {
  return std::ranges::equal(name, kNameShape, [](char letter, char shape) {
    return shape == '0' ? letter >= '0' && letter <= '9' : letter == shape;
  });
}

// When one day alone is too much, its later lines are worth more than none.
void keep_the_end(const Path& file, std::uint64_t bytes) {
  const std::string text = try_read_file(file).value_or("");
  const std::size_t newline = text.find('\n', text.size() - std::min<std::size_t>(bytes, text.size()));
  write_file_atomically(file, newline == std::string::npos ? "" : text.substr(newline + 1));
}

}  // namespace

void append_to_archive(const Path& folder, const Strings& lines, double now_unix_s) {
  if (lines.empty()) return;
  make_directories(folder);
  LineWriter(folder / name_of_day(now_unix_s)).append(join(lines, "\n"));
}

void prune_archive(const Path& folder, const Retention& retention, double now_unix_s) {
  std::map<std::string, std::uint64_t> days;
  std::uint64_t total_bytes = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder, error), end; !error && file != end; file.increment(error)) {
    const std::string name = file->path().filename();
    if (names_a_day(name) && file->is_regular_file()) total_bytes += days[name] = file->file_size();
  }
  const std::string oldest_kept = name_of_day(now_unix_s - retention.age_s);
  for (const auto& [name, bytes] : days) {
    if (name >= oldest_kept && total_bytes <= retention.bytes) return;
    if (name >= oldest_kept && name == days.rbegin()->first) return keep_the_end(folder / name, retention.bytes / 2);
    if (!remove(folder / name, error) && error) {
      throw RunError(fmt::format("cannot remove {}: {}", (folder / name).string(), error.message()));
    }
    total_bytes -= bytes;
  }
}

}  // namespace shakedown::health
