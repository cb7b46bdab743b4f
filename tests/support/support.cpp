#include "tests/support/support.hpp"

#include <cstdlib>

#include "core/error.hpp"
#include "core/time.hpp"

namespace shakedown::test {

Path source_dir() { return SHAKEDOWN_SOURCE_DIR; }

Path build_dir() { return SHAKEDOWN_BUILD_DIR; }

std::optional<Path> samples_dir() {
  const Path samples = source_dir().parent_path() / "shared" / "samples";
  return exists(samples) ? std::optional(samples) : std::nullopt;
}

TempDir::TempDir() {
  std::string name = std::filesystem::temp_directory_path() / "shakedown-test-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw_errno("cannot make " + name);
  path_ = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Path TempDir::write(const Path& name, const std::string& content, mode_t mode) const {
  Path file = path_ / name;
  make_directories(file.parent_path());
  write_file_atomically(file, content, mode);
  return file;
}

std::string error_from(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "nothing was thrown";
}

bool eventually(const std::function<bool()>& condition, double deadline_s) {
  const double end_s = monotonic_time_s() + deadline_s;
  while (!condition()) {
    if (monotonic_time_s() > end_s) return false;
    sleep_for_s(0.1);
  }
  return true;
}

}  // namespace shakedown::test
