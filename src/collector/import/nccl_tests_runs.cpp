#include "collector/import/nccl_tests_runs.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace shakedown::importer::nccl_tests {
namespace {

/// A longer line is none of the program's, unless a paste lost its line breaks.
constexpr std::size_t kLongestMessage = 200;
constexpr std::size_t kMostWordsInARow = 32;

/// Those whose names end another's come after it.
constexpr std::array<std::string_view, 11> kPrograms{"all_reduce", "all_gather", "reduce_scatter", "alltoallv",
                                                     "alltoall",   "broadcast",  "sendrecv",       "hypercube",
                                                     "reduce",     "gather",     "scatter"};

std::string program_in(const std::string& lower_line) {
  for (const std::string_view name : kPrograms) {
    for (const char* ending : {"_perf", "_test", ".cu"}) {
      if (contains(lower_line, std::string(name) + ending)) return std::string(name);
    }
  }
  return "";
}

/// The word after `marker`, which must be in lower case.
std::string word_after(std::string_view line, const std::string& lower_line, std::string_view marker) {
  const std::size_t place = lower_line.find(marker);
  const Strings words = place == std::string::npos ? Strings() : split_words(line.substr(place + marker.size()));
  return words.empty() ? "" : words.front();
}

/// "Rank 3 Group 0 Pid 9 on host device 3 [0x5d] NVIDIA H100", of which older releases lack some.
std::optional<std::pair<std::int64_t, Rank>> read_rank(std::string_view line) {
  const Strings words = split_words(line);
  const auto after = [&](std::string_view title) {
    const auto found = std::ranges::find_if(words, [&](const std::string& word) {
      return to_lower(word) == title || (title == "rank" && word.ends_with("#Rank"));
    });
    return found == words.end() || found + 1 == words.end() ? std::string() : *(found + 1);
  };
  const auto number = parse_integer(after("rank"));
  const std::size_t bus_end = line.find(']', to_lower(line).find(" device "));
  if (!number || *number < 0 || *number > 1'000'000 || !parse_integer(after("device")) || bus_end == std::string::npos)
    return std::nullopt;
  const std::string_view name = trim(line.substr(bus_end + 1, kLongestMessage));
  return std::pair(*number, Rank{.group = parse_integer(after("group")).value_or(0),
                                 .host = after("on"),
                                 .device = std::string(trim(name.substr(0, name.find_first_of("#\\\";"))))});
}

std::string message_from(std::string_view line, std::size_t start) {
  return printable(trim(line.substr(start, kLongestMessage)));
}

class Reader {
 public:
  void read_line(std::string_view line) {
    ++line_number_;
    const std::string lower = to_lower(line);
    read_log(line, lower);
    if (!contains(lower, "nccl info") && !contains(lower, "nccl warn")) read_surroundings(line, lower);
    read_table(words_of_line(line));
    if (const std::size_t footer = lower.find("out of bounds values"); footer != std::string::npos) {
      const std::size_t digit = std::min(lower.find_first_of("0123456789", footer), lower.size());
      run().failed_checks = parse_integer(lower.substr(digit, lower.find_first_not_of("0123456789", digit) - digit));
      open_row_.clear();
      has_ended_ = true;
    }
  }

  std::vector<Run> finish() {
    std::erase_if(runs_, [](const Run& one) {
      return one.rows.empty() && !one.has_banner && !one.is_named_by_banner && !one.columns.are_known &&
             !one.failure.starts_with("Test ") && !one.failed_checks;
    });
    return std::move(runs_);
  }

 private:
  Run& run() { return runs_.back(); }

  void begin_run() {
    runs_.push_back({.first_line = line_number_, .collective = std::exchange(next_collective_, "")});
    open_row_.clear();
    has_ended_ = false;
  }

  /// For what is printed before a table.
  Run& opening() {
    if (has_ended_ || !run().rows.empty()) begin_run();
    return run();
  }

  void read_log(std::string_view line, const std::string& lower) {
    if (!contains(lower, "nccl ")) return;
    // What follows a footer is NCCL's tear-down, until it starts again.
    if (has_ended_ && (contains(lower, "nccl info bootstrap") || contains(lower, "nccl version"))) begin_run();
    run().choices.read(line);
    if (const std::size_t place = line.find("NCCL WARN "); place != std::string_view::npos)
      run().warning = message_from(line, place);
    if (const std::string version = word_after(line, lower, "nccl version "); !version.empty())
      run().nccl_version = version.substr(0, version.find('+'));
    const std::string plugin = word_after(line, lower, "nccl_net_plugin set by environment to ");
    if (!plugin.empty()) run().plugin_asked = plugin;
  }

  void read_surroundings(std::string_view line, const std::string& lower) {
    if (contains(lower, "# shakedown-collectives version")) {
      opening().backend = word_after(line, lower, " backend ");
      run().simulated = contains(lower, "simulated");
    }
    const std::size_t failure = line.find("Test ");
    const bool has_failed =
        failure != std::string_view::npos && (contains(lower, " failure ") || contains(line, "Test timeout"));
    if (has_failed && run().failure.empty()) run().failure = message_from(line, failure);
    read_name(lower, has_failed);
    if (contains(lower, "nthread") && contains(lower, "minbytes")) {
      // A run that printed no table is over too when the next begins, once its ranks were listed.
      if (run().has_banner && (!run().failure.empty() || run().columns.are_known)) begin_run();
      opening().has_banner = true;
    }
    if (contains(lower, "# blocking enabled")) opening().is_blocking = true;
    if (contains(lower, "# nvlink: ")) opening().nvlink = word_after(line, lower, "# nvlink: ");
    if (const auto rank = contains(lower, " device ") ? read_rank(line) : std::nullopt) {
      const bool is_new = opening().ranks.insert(*rank).second;
      run().repeats_a_rank |= !is_new;
    }
  }

  void read_name(const std::string& lower, bool is_failure) {
    const std::string program = program_in(lower);
    if (program.empty() || contains(lower, "test concluded")) return;
    if (contains(lower, "test starting")) {
      if (run().has_banner && run().collective != program) begin_run();
      opening().collective = program;
      run().is_named_by_banner = true;
    } else if (is_failure) {
      if (run().collective.empty()) run().collective = program;
    } else if (has_ended_ || !run().rows.empty()) {
      next_collective_ = program;
    } else if (!run().is_named_by_banner) {
      run().collective = program;
    }
  }

  void read_table(const Strings& words) {
    if (const std::optional<Columns> columns = read_headings(words)) opening().columns = *columns;
    const std::vector<std::size_t> starts = row_starts(words);
    if (starts.empty()) return carry_on(continuation(words));
    for (std::size_t index = 0; index < starts.size(); ++index) {
      const std::size_t end = index + 1 < starts.size() ? starts[index + 1] : words.size();
      if (has_ended_) begin_run();
      open_row_.assign(words.begin() + static_cast<std::ptrdiff_t>(starts[index]),
                       words.begin() + static_cast<std::ptrdiff_t>(std::min(end, starts[index] + kMostWordsInARow)));
      run().rows.push_back(read_row(open_row_, run().columns));
      run().rows.back().line = line_number_;
    }
  }

  /// A row is printed in three pieces, and a log or a mail program may break it anywhere.
  void carry_on(const Strings& more) {
    if (more.empty() || open_row_.empty() || run().rows.back().halves.size() == 2 ||
        open_row_.size() + more.size() > kMostWordsInARow)
      return;
    open_row_.insert(open_row_.end(), more.begin(), more.end());
    Row longer = read_row(open_row_, run().columns);
    longer.line = run().rows.back().line;
    if (std::ranges::all_of(longer.halves, &Half::adds_up)) run().rows.back() = std::move(longer);
  }

  std::vector<Run> runs_{{.first_line = 1}};
  std::size_t line_number_ = 0;
  bool has_ended_ = false;
  std::string next_collective_;
  Strings open_row_;
};

}  // namespace

std::vector<Run> read_runs(std::string_view text) {
  Reader reader;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    reader.read_line(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return reader.finish();
}

}  // namespace shakedown::importer::nccl_tests
