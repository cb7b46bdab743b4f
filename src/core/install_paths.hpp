#pragma once

#include <string_view>

#include "core/files.hpp"

// Everything is found relative to the running program, so an installed tree can be moved. The build tree has the
// same shape.
namespace shakedown {

std::string_view version();

/// The folder that holds bin/, lib/ and share/.
Path install_prefix();

Path bin_dir();
/// Loadable modules: the plugin and the CUDA back end.
Path lib_dir();
/// jobs/ and etc/.
Path share_dir();

}  // namespace shakedown
