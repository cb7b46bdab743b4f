#pragma once

#include <string>

#include "core/text.hpp"

namespace shakedown::mpi {

/// What can be seen of a library's transport from outside: its plug-ins that are loaded in this process, by the start
/// of their file names, and those of its environment variables that are set.
std::string describe_transport(const Strings& plugin_prefixes, const Strings& variables);

}  // namespace shakedown::mpi
