#pragma once

#include "core/options.hpp"
#include "health/checks/checks.hpp"

namespace shakedown::cli {

Option node_name_option();

/// This node, as the site's files and `--node` describe it. Throws InputError.
health::CheckRequest request_for_this_node(const Options& options);

}  // namespace shakedown::cli
