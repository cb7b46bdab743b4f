#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/files.hpp"

namespace shakedown::node {

/// Reads a text file or pipe of any size, and gives `visit` blocks of whole lines, each ending in a newline.
///
/// It takes away a byte-order mark, a terminal's colours and no-break spaces, and reads UTF-16 and lines that end in CR
/// alone. A line is cut after 128 KiB. Throws InputError, naming `name`, for a compressed or binary file.
void read_text_blocks(const FileDescriptor& file, const std::string& name,
                      const std::function<void(std::string_view)>& visit);

}  // namespace shakedown::node
