#include "core/error.hpp"
#include "mpi/verbs/port.hpp"

namespace shakedown::mpi::verbs {

std::shared_ptr<Port> make_port(const Route& /*route*/) { throw RunError("this build has no libibverbs"); }

bool is_built() { return false; }

}  // namespace shakedown::mpi::verbs
