#include "mpi/operands.hpp"

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>

namespace shakedown::mpi {
namespace {

using device::Span;

[[noreturn]] void throw_misfit(const char* call, Span one, Span other, const char* need) {
  throw std::invalid_argument(fmt::format("{} of {} {} and {} {}: {}", call, one.count, name_of(one.type), other.count,
                                          name_of(other.type), need));
}

/// Whether `part` starts `offset_bytes` into `whole`. Any other overlap is refused.
bool is_in_place(const char* call, Span part, Span whole, std::size_t offset_bytes) {
  const auto part_start = reinterpret_cast<std::uintptr_t>(part.data);
  const auto whole_start = reinterpret_cast<std::uintptr_t>(whole.data);
  if (part.count == 0 || part_start + part.bytes() <= whole_start || whole_start + whole.bytes() <= part_start) {
    return false;
  }
  if (part_start != whole_start + offset_bytes) throw_misfit(call, part, whole, "they overlap but are not in place");
  return true;
}

}  // namespace

bool check_alike(const char* call, Span send, Span receive) {
  if (send.type != receive.type || send.count != receive.count) throw_misfit(call, send, receive, "they must be alike");
  return is_in_place(call, send, receive, 0);
}

bool check_chunked(const char* call, Span part, Span whole, const Communicator& communicator) {
  if (part.type != whole.type || part.count * communicator.size() != whole.count) {
    throw_misfit(call, part, whole, "the second must hold one of the first for each rank");
  }
  return is_in_place(call, part, whole, part.bytes() * static_cast<std::size_t>(communicator.rank()));
}

bool check_all_to_all(Span send, Span receive, const Communicator& communicator) {
  const bool in_place = check_alike("all_to_all", send, receive);
  if (send.count % communicator.size() != 0) {
    throw_misfit("all_to_all", send, receive, "they must divide among the ranks");
  }
  if (in_place && !communicator.has_in_place_all_to_all()) {
    throw_misfit("all_to_all", send, receive, "this library cannot do it in place");
  }
  return in_place;
}

void check_rank(const char* call, int rank, const Communicator& communicator) {
  if (rank < 0 || rank >= communicator.size()) {
    throw std::invalid_argument(fmt::format("{}: there is no rank {} among {}", call, rank, communicator.size()));
  }
}

}  // namespace shakedown::mpi
