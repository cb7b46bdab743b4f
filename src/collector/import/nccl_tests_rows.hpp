#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/text.hpp"

// One row of nccl-tests' table, in any of its layouts. A row is known by its own words, since the headings are often
// not pasted, and whatever stands before it on the line is a launcher's or a logger's.
namespace shakedown::importer::nccl_tests {

/// What the headings say, where they were seen.
struct Columns {
  bool are_known = false;
  /// "#wrong", a count. Before August 2022 it was "error", the largest deviation.
  bool counts_wrong = false;
  bool has_op = false;
  bool has_root = false;
  /// Before 2019.
  bool in_milliseconds = false;
  /// With -C, the time is not that of the operation.
  bool has_cpu_time = false;
  /// With -I, each half has four more columns.
  bool has_iteration_times = false;
};

/// Nothing when the line is not the one that names the columns.
std::optional<Columns> read_headings(const Strings& words);

/// Out of place, or in place.
struct Half {
  double time_s = 0;
  double algbw_bytes_per_s = 0;
  double busbw_bytes_per_s = 0;
  /// What the printed digits leave open of each bandwidth.
  double algbw_rounding = 0;
  double busbw_rounding = 0;
  /// At most one of the two, and neither where it was not checked.
  std::optional<double> wrong_elements;
  std::optional<double> deviation;
  /// rccl-tests marks a deviation that is too large.
  bool is_marked = false;
  /// The bandwidth follows from the size and the time.
  bool adds_up = true;

  [[nodiscard]] bool is_checked() const { return wrong_elements || deviation; }
};

struct Row {
  std::size_t line = 0;
  std::int64_t bytes = 0;
  std::int64_t count = 0;
  /// By our name for it, such as "fp32".
  std::string type;
  std::int64_t element_bytes = 0;
  /// Empty for "none".
  std::string op;
  std::optional<std::int64_t> root;
  /// Fewer than two when the row was cut.
  std::vector<Half> halves;
};

/// The words of a line, without any message of NCCL's log that broke into it.
Strings words_of_line(std::string_view line);

/// Where rows begin among the words: at a size, a count and a type.
std::vector<std::size_t> row_starts(const Strings& words);

/// The words that carry on a row from an earlier line. None when the line is anything else.
Strings continuation(const Strings& words);

/// `words` begin where a row does.
Row read_row(const Strings& words, const Columns& columns);

}  // namespace shakedown::importer::nccl_tests
