#pragma once

#include <cstddef>
#include <string>

#include "core/files.hpp"

namespace shakedown::device::cpu {

/// Memory that the same user's other processes can map. It has no name in a file system, so nothing is left behind,
/// and the size of /dev/shm does not limit it. Failures throw RunError.
class SharedPages {
 public:
  static SharedPages create(std::size_t bytes);
  /// From another process's `handle()`. Refuses anything but those very pages.
  static SharedPages open(const std::string& handle, std::size_t bytes);

  /// Under 40 letters. It holds while this object lives.
  [[nodiscard]] std::string handle() const;
  /// For reading and writing, in place of the pages at `address` if one is given. The caller unmaps it.
  [[nodiscard]] void* map(void* address = nullptr) const;

 private:
  SharedPages(FileDescriptor file, std::size_t bytes) : file_(std::move(file)), bytes_(bytes) {}

  FileDescriptor file_;
  std::size_t bytes_;
};

}  // namespace shakedown::device::cpu
