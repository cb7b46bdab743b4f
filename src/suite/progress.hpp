#pragma once

#include <string>

#include "run/run.hpp"

namespace shakedown::suite {

/// How far the latest round has come.
struct RunProgress {
  std::size_t tests_done = 0;
  std::size_t tests = 0;
  /// By expected time, from 0 to 1.
  double fraction = 0;
  /// Without waits in the queue, which cannot be known.
  double seconds_left = 0;
  /// Both are empty between tests.
  std::string running_test;
  std::string phase;
};

RunProgress progress_of(const run::Run& run, double now_unix_s);

/// "[#####.....]  50%  4 of 8 tests, about 40 s left".
std::string progress_bar(const RunProgress& progress);

}  // namespace shakedown::suite
