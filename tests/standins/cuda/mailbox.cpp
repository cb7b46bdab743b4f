#include "tests/standins/cuda/mailbox.hpp"

#include <mpi.h>

#include <cstring>
#include <list>
#include <map>

namespace shakedown::standin {
namespace {

/// The product sends nothing from rank to rank on MPI_COMM_WORLD, so any tag is free.
constexpr int kTag = 7;

/// A letter on its way. Its address follows its content.
struct Parcel {
  MPI_Request request = MPI_REQUEST_NULL;
  int process = 0;
  std::string bytes;

  bool is_through() {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    return done != 0;
  }
};

struct Mailbox {
  std::list<std::shared_ptr<Parcel>> outgoing;
  std::list<Parcel> incoming;
  std::map<Address, Letter> delivered;
};

Mailbox& mailbox() {
  static Mailbox instance;
  return instance;
}

bool has_mpi() {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started != 0 && ended == 0;
}

void start_receiving() {
  // A probe that finds nothing is also what makes MPI look for new messages.
  for (int misses = 0; misses < 2;) {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status{};
    MPI_Improbe(MPI_ANY_SOURCE, kTag, MPI_COMM_WORLD, &found, &message, &status);
    misses = found == 0 ? misses + 1 : 0;
    if (found == 0) continue;
    int length = 0;
    MPI_Get_count(&status, MPI_CHAR, &length);
    Parcel& parcel = mailbox().incoming.emplace_back();
    parcel.process = status.MPI_SOURCE;
    parcel.bytes.resize(static_cast<std::size_t>(length));
    MPI_Imrecv(parcel.bytes.data(), length, MPI_CHAR, &message, &parcel.request);
  }
}

bool deliver_if_through(Parcel& parcel) {
  if (!parcel.is_through()) return false;
  Address address;
  const std::size_t length = parcel.bytes.size() - sizeof address;
  std::memcpy(static_cast<void*>(&address), parcel.bytes.data() + length, sizeof address);
  parcel.bytes.resize(length);
  mailbox().delivered[address] = {parcel.process, std::move(parcel.bytes)};
  return true;
}

}  // namespace

int this_process() {
  int rank = 0;
  if (has_mpi()) MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

Ticket post(int process, const Address& address, std::string content) {
  if (process == this_process()) {
    mailbox().delivered[address] = {process, std::move(content)};
    return {};
  }
  content.append(reinterpret_cast<const char*>(&address), sizeof address);
  const auto& parcel = mailbox().outgoing.emplace_back(std::make_shared<Parcel>(Parcel{.bytes = std::move(content)}));
  MPI_Isend(parcel->bytes.data(), static_cast<int>(parcel->bytes.size()), MPI_CHAR, process, kTag, MPI_COMM_WORLD,
            &parcel->request);
  return parcel;
}

void move_mail() {
  if (!has_mpi()) return;
  start_receiving();
  mailbox().incoming.remove_if(deliver_if_through);
  mailbox().outgoing.remove_if([](const auto& parcel) { return parcel->is_through(); });
}

std::optional<Letter> collect(const Address& address) {
  auto entry = mailbox().delivered.extract(address);
  if (entry.empty()) return std::nullopt;
  return std::move(entry.mapped());
}

}  // namespace shakedown::standin
