#pragma once

#include <string>
#include <string_view>

namespace shakedown::importer {

/// Undoes what terminals, browsers and Windows do to text: UTF-16, byte-order marks, CR and CRLF, colour codes, and
/// typographic spaces and minus signs. Lines keep their numbers.
std::string plain_text(std::string_view bytes);

}  // namespace shakedown::importer
