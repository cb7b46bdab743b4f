#pragma once

#include <string>

#include "collector/import/import.hpp"
#include "collector/import/nccl_tests_runs.hpp"

namespace shakedown::importer::nccl_tests {

/// What a run measured. The table's own arithmetic often tells where its banner was not pasted.
/// Whatever cannot be told is empty, or 0.
struct Shape {
  std::string collective;
  std::int64_t ranks = 0;
  /// Only when every rank is listed.
  Strings nodes;
  std::string device;
  std::string scope;
  std::int64_t domains = 0;
  std::int64_t domain_ranks = 0;
  bool spans_nodes = false;
};

Shape shape_of(const Run& run, const Hints& hints);

/// Whether the bus bandwidth follows from the algorithm bandwidth, as far as the shape tells.
bool busbw_follows(const Half& half, const Shape& shape);

}  // namespace shakedown::importer::nccl_tests
