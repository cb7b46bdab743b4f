#pragma once

#include "hook/workers.hpp"

namespace shakedown::hook {

/// Copies the outbox to records_dir. This is the only code that touches the shared folder, and nothing waits for it.
/// After minutes of failure it leaves the records to the next publisher, and returns false.
bool publish_records(const Context& context);

}  // namespace shakedown::hook
