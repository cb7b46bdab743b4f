#include "core/install_paths.hpp"

namespace shakedown {

std::string_view version() { return SHAKEDOWN_VERSION; }

Path install_prefix() { return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path(); }

Path bin_dir() { return install_prefix() / "bin"; }

Path lib_dir() { return install_prefix() / "lib" / "shakedown"; }

Path share_dir() { return install_prefix() / "share" / "shakedown"; }

}  // namespace shakedown
