#pragma once

#include <sys/types.h>

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace shakedown {

using Path = std::filesystem::path;

/// Owns a file descriptor.
class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int descriptor) : descriptor_(descriptor) {}
  FileDescriptor(FileDescriptor&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~FileDescriptor() { close(); }

  [[nodiscard]] int get() const { return descriptor_; }
  [[nodiscard]] bool is_open() const { return descriptor_ >= 0; }
  void close();

 private:
  int descriptor_ = -1;
};

/// open(2) with O_CLOEXEC. Throws RunError naming the path.
FileDescriptor open_file(const Path& path, int flags, mode_t mode = 0666);

/// Writes every byte, or throws RunError naming `path`.
void write_all(const FileDescriptor& file, std::string_view bytes, const Path& path);

inline constexpr std::size_t kMaxFileBytes = std::size_t{1} << 30;

/// The whole file. Throws InputError when it cannot be read or is larger than `max_bytes`.
std::string read_file(const Path& path, std::size_t max_bytes = kMaxFileBytes);

/// The whole file, or nothing when it cannot be read: for /proc and /sys.
std::optional<std::string> try_read_file(const Path& path);

/// Replaces the file in one step: a reader sees the old content or the new, never a part.
void write_file_atomically(const Path& path, std::string_view content, mode_t mode = 0666);

/// mkdir -p. Throws RunError naming the path.
void make_directories(const Path& path);

/// Appends lines to a file that has no other writer. Each line is on disk when `append` returns.
class LineWriter {
 public:
  explicit LineWriter(Path path);
  void append(std::string_view line);

 private:
  Path path_;
  FileDescriptor file_;
};

}  // namespace shakedown
