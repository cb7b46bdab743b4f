#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "bench/harness/session.hpp"
#include "bench/pairs/link.hpp"
#include "bench/rails/counters.hpp"
#include "bench/rails/memory.hpp"
#include "bench/rails/survey.hpp"

namespace shakedown::bench::rails {

/// How a port is, and what has changed since the last look at it.
struct Look {
  std::size_t rail = 0;
  /// As SeenPort::state.
  std::string state;
  std::string gpu_registration;
  Counters changed;
};

/// The ports that one rank drives. However the rank ends, they are shut down in good order first.
class Station {
 public:
  /// End::trial counts in `kinds`.
  Station(Session& session, const Settings& settings, std::vector<Kind> kinds);
  Station(const Station&) = delete;
  Station& operator=(const Station&) = delete;
  ~Station();

  void take(std::size_t rail, const SeenPort& port);
  std::shared_ptr<pairs::Link> make_link(const pairs::End& end);
  std::vector<Look> look();
  /// Returns the rails whose ports did not close in time.
  std::vector<std::size_t> shut_down();

 private:
  struct Driven {
    SeenPort seen;
    std::shared_ptr<mpi::verbs::Port> port;
    std::unique_ptr<Memory> host;
    std::unique_ptr<Memory> gpu;
    Counters counters;
    bool is_silent = false;
  };

  Memory& memory_of(Driven& driven, bool on_gpu);

  Session& session_;
  const Settings& settings_;
  std::vector<Kind> kinds_;
  std::map<std::size_t, Driven> by_rail_;
};

/// A line each.
std::string to_lines(const std::vector<Look>& looks);
std::vector<Look> looks_from_lines(const Strings& lines);

}  // namespace shakedown::bench::rails
