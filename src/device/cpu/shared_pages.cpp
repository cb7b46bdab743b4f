#include "device/cpu/shared_pages.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"

namespace shakedown::device::cpu {
namespace {

constexpr std::string_view kName = "shakedown-shared";

struct stat status_of(const FileDescriptor& file) {
  struct stat status {};
  if (::fstat(file.get(), &status) != 0) throw_errno("cannot inspect shared memory");
  return status;
}

}  // namespace

SharedPages SharedPages::create(std::size_t bytes) {
  FileDescriptor file(::memfd_create(kName.data(), MFD_CLOEXEC));
  if (file.get() < 0 || ::ftruncate(file.get(), static_cast<off_t>(bytes)) != 0)
    throw_errno("cannot make shared memory");
  return {std::move(file), bytes};
}

SharedPages SharedPages::open(const std::string& handle, std::size_t bytes) {
  const Strings numbers = split(handle, ':');
  if (numbers.size() != 3 ||
      !std::ranges::all_of(numbers, [](const auto& text) { return parse_integer(text).has_value(); }))
    throw RunError(fmt::format("'{}' names no shared memory", printable(handle)));
  // In another PID namespace the path is some other process's file, which must not even be opened.
  const Path path = fmt::format("/proc/{}/fd/{}", numbers[0], numbers[1]);
  std::error_code error;
  const std::string target = std::filesystem::read_symlink(path, error).string();
  const std::string apart = "the other process's memory cannot be reached from this one, as from another container";
  if (!target.starts_with(fmt::format("/memfd:{} ", kName))) throw RunError(apart);
  FileDescriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (file.get() < 0) throw_errno("cannot open the other process's memory");
  const struct stat status = status_of(file);
  if (std::to_string(status.st_ino) != numbers[2] || static_cast<std::size_t>(status.st_size) != bytes)
    throw RunError(apart);
  return {std::move(file), bytes};
}

std::string SharedPages::handle() const {
  return fmt::format("{}:{}:{}", ::getpid(), file_.get(), status_of(file_).st_ino);
}

void* SharedPages::map(void* address) const {
  void* data = ::mmap(address, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | (address == nullptr ? 0 : MAP_FIXED),
                      file_.get(), 0);
  if (data == MAP_FAILED) throw_errno("cannot map shared memory");
  return data;
}

}  // namespace shakedown::device::cpu
