#include "mpi/handle.hpp"

#include <fmt/core.h>

#include <array>
#include <stdexcept>

#include "core/error.hpp"

namespace shakedown::mpi {

void throw_mpi_error(int code, const char* call) {
  std::array<char, MPI_MAX_ERROR_STRING + 1> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw RunError(fmt::format("{} failed: {}", call, text.data()));
}

bool is_running() {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started != 0 && ended == 0;
}

Handle::Handle(MPI_Comm communicator) : communicator_(communicator) {
  check(MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  check(MPI_Comm_rank(communicator_, &rank_), "MPI_Comm_rank");
  check(MPI_Comm_size(communicator_, &size_), "MPI_Comm_size");
}

Handle::~Handle() {
  if (communicator_ != MPI_COMM_WORLD && is_running()) MPI_Comm_free(&communicator_);
}

MPI_Comm Handle::split(int colour, int key) const {
  if (colour < 0) throw std::invalid_argument("a split needs a colour of 0 or more");
  MPI_Comm part = MPI_COMM_NULL;
  check(MPI_Comm_split(communicator_, colour, key, &part), "MPI_Comm_split");
  return part;
}

MPI_Op operation_for(Reduction reduction) {
  switch (reduction) {
    case Reduction::kSum:
      return MPI_SUM;
    case Reduction::kProduct:
      return MPI_PROD;
    case Reduction::kMin:
      return MPI_MIN;
    case Reduction::kMax:
      break;
  }
  return MPI_MAX;
}

}  // namespace shakedown::mpi
