#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/nccl_log.hpp"
#include "collector/import/nccl_tests_rows.hpp"

// The runs of nccl-tests in a text, with all that is printed around their tables.
namespace shakedown::importer::nccl_tests {

struct Rank {
  std::int64_t group = 0;
  std::string host;
  std::string device;
};

struct Run {
  std::size_t first_line = 0;
  bool has_banner = false;
  /// From the program's name, wherever that was seen. Only its own banner is sure to be about this run.
  std::string collective;
  bool is_named_by_banner = false;
  std::map<std::int64_t, Rank> ranks;
  /// Several processes each took themselves for the whole run.
  bool repeats_a_rank = false;
  Columns columns;
  std::vector<Row> rows;
  /// From the footer.
  std::optional<std::int64_t> failed_checks;
  /// The first line that tells of the program's failure, and NCCL's last warning.
  std::string failure;
  std::string warning;
  analysis::NcclChoices choices;
  std::string plugin_asked;
  std::string nccl_version;
  bool is_blocking = false;
  /// From shakedown-collectives in this layout.
  std::string backend;
  std::string nvlink;
  bool simulated = false;
};

/// None when nothing in the text is from nccl-tests.
std::vector<Run> read_runs(std::string_view text);

}  // namespace shakedown::importer::nccl_tests
