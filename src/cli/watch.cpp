#include <unistd.h>

#include <cstdlib>

#include "cli/subcommand.hpp"
#include "core/error.hpp"
#include "core/install_paths.hpp"
#include "core/site_config.hpp"

namespace shakedown::cli {
namespace {

// The watcher stays for the life of the node, so it runs as a smaller program than this one.
int become_watcher(const Options& options) {
  const std::optional<Path> config_file = options.given("config") ? options.text("config") : find_site_config();
  if (!config_file)
    throw InputError("no shakedown.toml was found; write /etc/shakedown/shakedown.toml, or give --config");
  if (options.given("node")) ::setenv("SLURMD_NODENAME", options.text("node").c_str(), 1);
  const Path program = bin_dir() / "shakedown-guard";
  ::execl(program.c_str(), program.c_str(), "watch", "--config", config_file->c_str(), nullptr);
  throw_errno("cannot run " + program.string());
}

}  // namespace

Subcommand watch_subcommand() {
  return {.name = "watch",
          .summary = "Guard this node: follow its kernel log, run its checks, drain it and repair it.",
          .options = {{"config", 0, "FILE", "", "the site's shakedown.toml"},
                      {"node", 0, "NAME", "", "Slurm's name for this node; by default Slurm is asked"}},
          .run = become_watcher};
}

}  // namespace shakedown::cli
