// follow_kmsg POSITION_FILE [COMMAND...]: prints the events in /dev/kmsg since its last run. With a command, it reads,
// runs the command while it has the log open, and reads again.
#include <fmt/core.h>

#include "core/process.hpp"
#include "core/time.hpp"
#include "node/kernel_log.hpp"

int main(int argc, char** argv) {
  using namespace shakedown;
  if (argc < 2) return 2;
  const Strings saved = split_words(try_read_file(argv[1]).value_or("none 0"));
  const node::LogPosition from = {saved.at(0), std::stoull(saved.at(1))};
  node::KernelLog log("/dev/kmsg", node::KernelLog::resume_at("/dev/kmsg", from), node::EventScope::kAll);
  const auto catch_up = [&] {
    for (node::LogBatch batch{.more = true}; batch.more;) {
      batch = log.read();
      if (!batch.gap.empty()) fmt::print("gap\n");
      for (const node::LoggedEvent& logged : batch.events) {
        // The guest's own CPU may stall on a busy host.
        if (logged.event.kind == "lockup") continue;
        const double age_s = unix_time_s() - logged.time_unix_s;
        fmt::print("{} {}{}{}\n", logged.event.kind, logged.event.code.value_or(0),
                   logged.event.injected ? " injected" : "",
                   age_s >= 0 && age_s <= monotonic_time_s() ? "" : " mistimed");
      }
    }
  };
  catch_up();
  if (argc > 2 && !run_command({.argv = Strings(argv + 2, argv + argc), .deadline_s = 300}).ok()) return 1;
  catch_up();
  write_file_atomically(argv[1], fmt::format("{} {}", log.position().stream, log.position().next));
}
