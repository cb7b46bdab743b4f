#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/text.hpp"

// What the text of some Xids adds to their code. The process's name, which its user chooses, comes before the
// driver's words, so each of these reads from the end and wants more than a name can hold.
namespace shakedown::analysis {

/// Xid 45: the code in "caused by previous Xid N".
std::optional<int> cited_xid(std::string_view text);

/// Xid 74: "ignorable", "secondary", "parity" or "signal", when the registers hold nothing else. Otherwise empty.
std::string_view nvlink_error_class(std::string_view text);

/// Xids 94 and 95: RST or D-RST is Yes.
bool asks_for_reset(std::string_view text);

/// Xid 154: the recovery action that it changed to.
std::optional<std::uint32_t> recovery_action(std::string_view text);

/// Xids 144 to 150, and SXids: "says_fatal", "says_nonfatal", or empty when the line says neither.
std::string_view stated_severity(std::string_view text);

/// Xids 144 to 150: one name for each error that the line reports, such as "rlw_remap.0x40" or "link_down.38".
/// It reads the layouts of drivers before and from R575, and gives nothing for a unit that it does not know.
Strings nvlink5_errors(int code, std::string_view text);

}  // namespace shakedown::analysis
