#pragma once

#include <nccl.h>

#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "tests/standins/cuda/mailbox.hpp"
#include "tests/standins/cuda/scheduler.hpp"

/// What an ncclComm_t points to.
struct ncclComm {
  struct Member {
    int process = 0;
    std::uint32_t node_hash = 0;
    int gpu_index = 0;
    std::uint64_t nvlink_domain = 0;
  };

  std::uint64_t id = 0;
  int rank = 0;
  int device = 0;
  std::vector<Member> members;
  std::uint64_t rounds = 0;
  /// By peer.
  std::map<int, std::uint64_t> sends;
  std::map<int, std::uint64_t> receives;
  ncclResult_t error = ncclSuccess;
  bool aborted = false;
  bool is_connected = false;
};

// The work that the NCCL stand-in queues. After an error it blocks its stream until the communicator is aborted.
namespace shakedown::standin {

/// What ncclGetLastError returns.
std::string& last_nccl_error();

template <class Value>
std::string bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class Value>
Value value_at(const std::string& bytes, std::size_t index = 0) {
  Value value{};
  std::memcpy(static_cast<void*>(&value), bytes.data() + index * sizeof value, sizeof value);
  return value;
}

/// Every rank writes to one process, the hub, which answers each of them.
class Round {
 public:
  /// From the ranks' letters, their answers.
  using Hub = std::function<std::vector<std::string>(const std::vector<std::string>&)>;

  Round(const Address& address, int size, int hub_process, std::string content, Hub hub);

  /// This rank's answer, once it has come and nothing is left to send.
  std::optional<std::string> poll();

 private:
  void serve();

  Address address_;
  std::size_t size_;
  /// Empty on other processes, and once it has answered.
  Hub hub_;
  std::vector<int> processes_;
  std::vector<std::string> letters_;
  std::vector<Ticket> tickets_;
};

/// What all ranks must agree on.
struct Call {
  enum class Kind : std::int32_t { kAllReduce, kAllGather, kReduceScatter, kBroadcast, kReduce, kSend };

  Kind kind = Kind::kAllReduce;
  device::DataType type = device::DataType::kUint8;
  std::int64_t count = 0;
  ncclRedOp_t operation = ncclSum;
  int root = 0;

  bool operator==(const Call&) const = default;
};

/// A span that this rank's part does not use is empty.
Work collective_work(const std::shared_ptr<ncclComm>& communicator, const Call& call, device::Span send,
                     device::Span receive);

struct Transfer {
  std::shared_ptr<ncclComm> communicator;
  bool is_send = false;
  device::Span data;
  int peer = 0;
};

/// Sends and receives that progress together. A large send is done only when its receive has run.
Work transfer_work(const std::vector<Transfer>& transfers);

}  // namespace shakedown::standin
