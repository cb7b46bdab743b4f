#include "node/sysfs.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "core/hostlist.hpp"
#include "node/identity.hpp"

namespace shakedown::node {
namespace {

bool is_pci_function(const std::string& name) { return contains(name, ".") && normal_pci_address(name); }

}  // namespace

std::string read_attribute(const Path& file) {
  const FileDescriptor attribute(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!attribute.is_open()) return "";
  std::array<char, 4096> page;
  const ssize_t count = ::read(attribute.get(), page.data(), page.size());
  return count <= 0 ? "" : std::string(trim({page.data(), static_cast<std::size_t>(count)}));
}

std::optional<std::int64_t> read_number(const Path& file) {
  const std::string text = read_attribute(file);
  return text.starts_with("0x") ? parse_integer(text.substr(2), 16) : parse_integer(text);
}

Strings names_in(const Path& folder) {
  Strings names;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(folder.c_str()), ::closedir);
  if (!listing) return names;
  while (const dirent* entry = ::readdir(listing.get())) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  std::ranges::sort(names, NaturalOrder());
  return names;
}

std::string link_name(const Path& link) {
  std::error_code ignored;
  return read_symlink(link, ignored).filename().string();
}

bool is_present(const Path& path) { return ::access(path.c_str(), F_OK) == 0; }

std::string pci_function_of(const Path& class_device) {
  std::string name = link_name(class_device / "device");
  if (name.empty() || is_pci_function(name)) return name;
  // A virtio device or a sub-function is a child of its PCI function.
  std::error_code ignored;
  name = canonical(class_device / "device", ignored).parent_path().filename().string();
  return is_pci_function(name) ? name : "";
}

}  // namespace shakedown::node
