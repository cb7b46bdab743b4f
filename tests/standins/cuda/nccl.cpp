// The stand-in for NCCL: its entry points and their checks.

#include <algorithm>
#include <set>
#include <utility>

#include "device/functors/elements.hpp"
#include "tests/standins/cuda/collectives.hpp"
#include "tests/standins/cuda/nccl_log.hpp"

namespace shakedown::standin {
namespace {

using device::DataType;
using device::Span;
using Kind = Call::Kind;

struct UniqueId {
  std::uint64_t communicator = 0;
  /// The process that made it, which must be one of the ranks.
  int hub_process = 0;
};

struct Library {
  std::map<ncclComm_t, std::shared_ptr<ncclComm>> communicators;
  std::int64_t ids_made = 0;
  int group_depth = 0;
  std::map<cudaStream_t, std::vector<Transfer>> grouped;
};

Library& library() {
  static Library instance;
  return instance;
}

ncclResult_t nccl_status_for(const Refusal& refusal) {
  last_nccl_error() = std::string("simulated: ") + refusal.what();
  return refusal.kind == Refusal::Kind::kBadUsage ? ncclInvalidUsage : ncclInvalidArgument;
}

const std::shared_ptr<ncclComm>& find(ncclComm_t communicator) {
  require(library().communicators.contains(communicator), "the communicator is not alive");
  return library().communicators.at(communicator);
}

int size_of(const ncclComm& communicator) { return static_cast<int>(communicator.members.size()); }

DataType data_type_for(ncclDataType_t type) {
  static const std::map<ncclDataType_t, DataType> kTypes{
      {ncclFloat64, DataType::kFp64},  {ncclFloat32, DataType::kFp32}, {ncclFloat16, DataType::kFp16},
      {ncclBfloat16, DataType::kBf16}, {ncclInt64, DataType::kInt64},  {ncclInt32, DataType::kInt32},
      {ncclUint8, DataType::kUint8}};
  require(kTypes.contains(type), "this data type is not simulated");
  return kTypes.at(type);
}

/// Waits for every rank's value.
template <class Value>
std::vector<Value> gather_values(const Address& address, int size, int hub_process, const Value& value) {
  Round round(address, size, hub_process, bytes_of(value), [](const std::vector<std::string>& letters) {
    std::string joined;
    for (const std::string& letter : letters) joined += letter;
    return std::vector<std::string>(letters.size(), joined);
  });
  std::optional<std::string> answer;
  scheduler().run_until([&] { return (answer = round.poll()).has_value(); });
  std::vector<Value> values(static_cast<std::size_t>(size));
  for (std::size_t rank = 0; rank < values.size(); ++rank) values[rank] = value_at<Value>(*answer, rank);
  return values;
}

ncclComm_t keep(ncclComm communicator) {
  auto kept = std::make_shared<ncclComm>(std::move(communicator));
  library().communicators[kept.get()] = kept;
  return kept.get();
}

Span checked_span(const ncclComm& communicator, const void* data, DataType type, std::int64_t count) {
  const Span span{const_cast<void*>(data), type, count};
  require_reachable(range_of(span), communicator.device);
  return span;
}

void require_stream(const ncclComm& communicator, cudaStream_t stream) {
  require(scheduler().find(stream).device == communicator.device, "the stream is not on the communicator's GPU");
}

/// Spans that overlap must do so in the one way that the call defines as in place.
void require_apart_or_in_place(const Call& call, Span send, Span receive, int rank) {
  const auto* from = static_cast<const std::byte*>(send.data);
  const auto* to = static_cast<const std::byte*>(receive.data);
  if (send.count == 0 || receive.count == 0 || from + send.bytes() <= to || to + receive.bytes() <= from) return;
  const std::int64_t chunks = rank * call.count * element_bytes(call.type);
  require(from + (call.kind == Kind::kReduceScatter ? chunks : 0) == to + (call.kind == Kind::kAllGather ? chunks : 0),
          "the buffers overlap, but are not in place");
}

ncclResult_t queue_collective(Kind kind, const void* from, void* to, std::size_t count, ncclDataType_t type,
                              ncclRedOp_t operation, int root, ncclComm_t handle, cudaStream_t stream) {
  return guarded(nccl_status_for, [&] {
    const std::shared_ptr<ncclComm>& communicator = find(handle);
    const int size = size_of(*communicator);
    require(root >= 0 && root < size, "the root is not a rank");
    require(operation < ncclAvg, "this reduction is not simulated");
    require(library().group_depth == 0, "a collective within a group is not simulated", Refusal::Kind::kBadUsage);
    require_stream(*communicator, stream);
    const Call call{kind, data_type_for(type), static_cast<std::int64_t>(count), operation, root};
    std::int64_t send_count = call.count * (kind == Kind::kReduceScatter ? size : 1);
    std::int64_t receive_count = call.count * (kind == Kind::kAllGather ? size : 1);
    if (kind == Kind::kBroadcast && communicator->rank != root) send_count = 0;
    if (kind == Kind::kReduce && communicator->rank != root) receive_count = 0;
    const Span send = checked_span(*communicator, from, call.type, send_count);
    const Span receive = checked_span(*communicator, to, call.type, receive_count);
    require_apart_or_in_place(call, send, receive, communicator->rank);
    log_connections(*communicator);
    scheduler().enqueue(stream, collective_work(communicator, call, send, receive));
  });
}

void queue_grouped() {
  for (const auto& entry : std::exchange(library().grouped, {})) {
    scheduler().enqueue(entry.first, transfer_work(entry.second));
  }
}

ncclResult_t queue_transfer(bool is_send, const void* data, std::size_t count, ncclDataType_t type, int peer,
                            ncclComm_t handle, cudaStream_t stream) {
  return guarded(nccl_status_for, [&] {
    const std::shared_ptr<ncclComm>& communicator = find(handle);
    require(peer >= 0 && peer < size_of(*communicator), "the peer is not a rank");
    require(peer != communicator->rank || library().group_depth > 0, "a transfer to oneself needs a group",
            Refusal::Kind::kBadUsage);
    require_stream(*communicator, stream);
    const Span span = checked_span(*communicator, data, data_type_for(type), static_cast<std::int64_t>(count));
    log_connections(*communicator);
    library().grouped[stream].push_back({communicator, is_send, span, peer});
    if (library().group_depth == 0) queue_grouped();
  });
}

}  // namespace
}  // namespace shakedown::standin

using namespace shakedown::standin;  // The entry points must be global

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  if (result == ncclInvalidArgument) return "invalid argument";
  return result == ncclInvalidUsage ? "invalid usage" : "remote error";
}

const char* ncclGetLastError(ncclComm_t /*communicator*/) { return last_nccl_error().c_str(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::uint64_t process_bits = shakedown::device::random_bits(0, this_process());
  *id = {};
  bytes_of(UniqueId{shakedown::device::random_bits(process_bits, library().ids_made++), this_process()})
      .copy(id->internal, sizeof id->internal);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int size, ncclUniqueId opaque, int rank) {
  return guarded(nccl_status_for, [&] {
    const auto id = value_at<UniqueId>({opaque.internal, sizeof opaque.internal});
    require(id.communicator != 0, "the id did not come from ncclGetUniqueId");
    require(rank >= 0 && rank < size, "the rank is out of range");
    const int device = scheduler().current_device;
    const ncclComm::Member self{this_process(), gpu_at(device).node_hash, gpu_at(device).index, own_nvlink_domain()};
    log_start();
    const auto members = gather_values({.communicator = id.communicator, .sender = rank}, size, id.hub_process, self);
    std::set<std::pair<std::uint32_t, int>> gpus;
    for (const ncclComm::Member& member : members) gpus.emplace(member.node_hash, member.gpu_index);
    require(gpus.size() == members.size(), "duplicate GPU: two ranks use the same one", Refusal::Kind::kBadUsage);
    *communicator = keep({.id = id.communicator, .rank = rank, .device = device, .members = members, .rounds = 1});
  });
}

ncclResult_t ncclCommSplit(ncclComm_t handle, int colour, int key, ncclComm_t* result, ncclConfig_t* /*config*/) {
  return guarded(nccl_status_for, [&] {
    struct Choice {
      int colour;
      int key;
      int rank;
    };
    ncclComm& parent = *find(handle);
    const Address address{.communicator = parent.id, .sequence = parent.rounds++, .sender = parent.rank};
    auto choices = gather_values(address, size_of(parent), parent.members[0].process, Choice{colour, key, parent.rank});
    std::stable_sort(choices.begin(), choices.end(), [](Choice left, Choice right) { return left.key < right.key; });
    const std::uint64_t split_bits =
        shakedown::device::random_bits(parent.id, static_cast<std::int64_t>(parent.rounds));
    ncclComm part{.id = shakedown::device::random_bits(split_bits, colour), .device = parent.device};
    for (const Choice& choice : choices) {
      if (choice.rank == parent.rank) part.rank = size_of(part);
      if (choice.colour == colour) part.members.push_back(parent.members.at(static_cast<std::size_t>(choice.rank)));
    }
    *result = colour == NCCL_SPLIT_NOCOLOR ? nullptr : keep(std::move(part));
  });
}

// Queued work holds the communicator, so this waits for that work.
ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  return guarded(nccl_status_for, [&] {
    scheduler().run_until([&] { return find(communicator).use_count() == 1; });
    library().communicators.erase(communicator);
  });
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  return guarded(nccl_status_for, [&] {
    find(communicator)->aborted = true;
    library().communicators.erase(communicator);
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* error) {
  return guarded(nccl_status_for, [&] { *error = find(communicator)->error; });
}

ncclResult_t ncclCommCount(ncclComm_t communicator, int* count) {
  return guarded(nccl_status_for, [&] { *count = size_of(*find(communicator)); });
}

ncclResult_t ncclCommUserRank(ncclComm_t communicator, int* rank) {
  return guarded(nccl_status_for, [&] { *rank = find(communicator)->rank; });
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t communicator, cudaStream_t stream) {
  return queue_collective(Kind::kAllReduce, from, to, count, type, operation, 0, communicator, stream);
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t communicator,
                           cudaStream_t stream) {
  return queue_collective(Kind::kAllGather, from, to, count, type, ncclSum, 0, communicator, stream);
}

ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                               ncclComm_t communicator, cudaStream_t stream) {
  return queue_collective(Kind::kReduceScatter, from, to, count, type, operation, 0, communicator, stream);
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  return queue_collective(Kind::kBroadcast, from, to, count, type, ncclSum, root, communicator, stream);
}

ncclResult_t ncclReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t operation, int root,
                        ncclComm_t communicator, cudaStream_t stream) {
  return queue_collective(Kind::kReduce, from, to, count, type, operation, root, communicator, stream);
}

ncclResult_t ncclSend(const void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  return queue_transfer(true, data, count, type, peer, communicator, stream);
}

ncclResult_t ncclRecv(void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  return queue_transfer(false, data, count, type, peer, communicator, stream);
}

ncclResult_t ncclGroupStart() {
  ++library().group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return guarded(nccl_status_for, [] {
    require(library().group_depth > 0, "no group was started", Refusal::Kind::kBadUsage);
    if (--library().group_depth == 0) queue_grouped();
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
