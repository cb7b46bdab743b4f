#include "mpi/scatter.hpp"

#include <limits>
#include <vector>

#include "core/error.hpp"
#include "mpi/handle.hpp"

namespace shakedown::mpi {

std::string scatter(const Group& group, const Strings& texts) {
  std::string joined;
  std::vector<int> lengths;
  std::vector<int> offsets;
  for (const std::string& text : texts) {
    offsets.push_back(static_cast<int>(joined.size()));
    lengths.push_back(static_cast<int>(text.size()));
    joined += text;
    if (joined.size() > std::numeric_limits<int>::max()) throw RunError("a message between hosts is limited to 2 GiB");
  }
  // The calls below spin, so they start only when every rank is here.
  group.quiet_barrier();
  MPI_Comm communicator = group.handle().get();
  int length = 0;
  check(MPI_Scatter(lengths.data(), 1, MPI_INT, &length, 1, MPI_INT, 0, communicator), "MPI_Scatter");
  std::string mine(static_cast<std::size_t>(length), '\0');
  check(MPI_Scatterv(joined.data(), lengths.data(), offsets.data(), MPI_CHAR, mine.data(), length, MPI_CHAR, 0,
                     communicator),
        "MPI_Scatterv");
  return mine;
}

}  // namespace shakedown::mpi
