#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "core/records.hpp"
#include "report/markup.hpp"

namespace shakedown::report {

struct HeatCell {
  /// Positions in HeatMap::rows and HeatMap::columns.
  std::size_t row = 0;
  std::size_t column = 0;
  /// The figure over what is normal for it, so that lower is worse. Absent when there is no figure.
  std::optional<double> ratio;
  /// The judge's word. A cell that passes is shaded by its ratio, and any other has its status's colour.
  Status status = Status::kPass;
  /// Names the part and gives its figure: "n3 gpu 0000:3b:00: 412 GB/s".
  std::string tip;
};

struct HeatMap {
  std::string title;
  std::string detail;
  /// What a ratio of 1 stands for, in the legend.
  std::string reference = "the median";
  Strings rows;
  Strings columns;
  /// In any order. A place without a cell stays blank, and one with several shows the worst.
  std::vector<HeatCell> cells;
};

/// A <figure> for the report's grid of charts, or nothing when there are no cells. It stays under 50 kB at any size:
/// beyond 64 rows or columns, neighbours merge into blocks that show their worst cell, so that no bad one is hidden.
/// The worst few that do not pass are also named in words.
Markup heat_map(const HeatMap& map);

}  // namespace shakedown::report
