#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/files.hpp"

namespace shakedown::test {

Path source_dir();
Path build_dir();

/// The public sample files beside the checkout, where they are present.
std::optional<Path> samples_dir();

/// A new folder that is removed with all that it holds.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  [[nodiscard]] const Path& path() const { return path_; }
  Path operator/(const Path& name) const { return path_ / name; }
  /// Writes a file, making its folders, and returns its path.
  Path write(const Path& name, const std::string& content, mode_t mode = 0666) const;  // NOLINT(*-nodiscard)

 private:
  Path path_;
};

/// The message of the exception that `action` throws, or "nothing was thrown".
std::string error_from(const std::function<void()>& action);

/// Polls until `condition` holds, and says whether it did in time.
bool eventually(const std::function<bool()>& condition, double deadline_s = 120);

}  // namespace shakedown::test
