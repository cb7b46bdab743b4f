#include <fmt/core.h>
#include <nccl.h>

#include <exception>
#include <stdexcept>
#include <thread>

#include "core/error.hpp"
#include "device/cuda/gpu.hpp"
#include "mpi/nccl/entry.hpp"
#include "mpi/operands.hpp"
#include "mpi/transport.hpp"

namespace shakedown::mpi {
namespace {

using device::DataType;
using device::cuda::Gpu;

ncclDataType_t nccl_type(DataType type) {
  switch (type) {
    case DataType::kFp64:
      return ncclFloat64;
    case DataType::kFp32:
      return ncclFloat32;
    case DataType::kFp16:
      return ncclFloat16;
    case DataType::kBf16:
      return ncclBfloat16;
    case DataType::kInt64:
      return ncclInt64;
    case DataType::kInt32:
      return ncclInt32;
    case DataType::kUint8:
    case DataType::kFp8:
    case DataType::kFp4Pair:
      break;
  }
  return ncclUint8;
}

ncclRedOp_t nccl_operation(DataType type, Reduction reduction) {
  if (is_narrow(type)) throw std::invalid_argument("fp8 and fp4 can be moved, but not reduced");
  switch (reduction) {
    case Reduction::kSum:
      return ncclSum;
    case Reduction::kProduct:
      return ncclProd;
    case Reduction::kMin:
      return ncclMin;
    case Reduction::kMax:
      break;
  }
  return ncclMax;
}

std::size_t elements(device::Span span) { return static_cast<std::size_t>(span.count); }

/// NCCL's codes are few. Its last logged message is what names the peer or the device.
std::string describe(ncclResult_t result) {
  const char* logged = ncclGetLastError(nullptr);
  const std::string_view detail = trim(logged == nullptr ? "" : logged);
  return detail.empty() ? ncclGetErrorString(result)
                        : fmt::format("{}: {}", ncclGetErrorString(result), printable(detail));
}

std::string nccl_version() {
  int code = 0;
  if (ncclGetVersion(&code) != ncclSuccess) return "unknown";
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(const Gpu& gpu, ncclComm_t communicator) : gpu_(gpu), communicator_(communicator) {
    check(ncclCommUserRank(communicator_, &rank_), "ncclCommUserRank");
    check(ncclCommCount(communicator_, &size_), "ncclCommCount");
  }

  /// An orderly end waits for queued work, which after an exception may never finish.
  ~NcclCommunicator() override {
    if (std::uncaught_exceptions() > 0) NcclCommunicator::abort();
    if (communicator_ != nullptr) ncclCommDestroy(communicator_);
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  [[nodiscard]] CommunicatorInfo info() const override {
    return {
        "NCCL " + nccl_version(),
        describe_transport({"libnccl-net", "libnccl-tuner", "libnccl-ofi", "libibverbs", "libfabric"},
                           {"NCCL_NET", "NCCL_NET_PLUGIN", "NCCL_IB_DISABLE", "NCCL_IB_HCA", "NCCL_SOCKET_IFNAME",
                            "NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE", "NCCL_NVLS_ENABLE", "NCCL_ALGO", "NCCL_PROTO"})};
  }

  void all_reduce(Span send, Span receive, Reduction reduction, Stream& stream) override {
    check_alike("all_reduce", send, receive);
    check(ncclAllReduce(send.data, receive.data, elements(send), nccl_type(send.type),
                        nccl_operation(send.type, reduction), live(), native(stream)),
          "ncclAllReduce");
  }

  void all_gather(Span send, Span receive, Stream& stream) override {
    check_chunked("all_gather", send, receive, *this);
    check(ncclAllGather(send.data, receive.data, elements(send), nccl_type(send.type), live(), native(stream)),
          "ncclAllGather");
  }

  void reduce_scatter(Span send, Span receive, Reduction reduction, Stream& stream) override {
    check_chunked("reduce_scatter", receive, send, *this);
    check(ncclReduceScatter(send.data, receive.data, elements(receive), nccl_type(send.type),
                            nccl_operation(send.type, reduction), live(), native(stream)),
          "ncclReduceScatter");
  }

  // ncclAlltoAll came with NCCL 2.28. Grouped sends and receives are how every release does it.
  void all_to_all(Span send, Span receive, Stream& stream) override {
    check_all_to_all(send, receive, *this);
    const std::int64_t chunk = send.count / size_;
    sends_.clear();
    receives_.clear();
    for (int peer = 0; peer < size_; ++peer) {
      sends_.push_back({send.slice(peer * chunk, chunk), peer});
      receives_.push_back({receive.slice(peer * chunk, chunk), peer});
    }
    exchange(sends_, receives_, stream);
  }

  [[nodiscard]] bool has_in_place_all_to_all() const override { return false; }

  void broadcast(Span send, Span receive, int root, Stream& stream) override {
    check_alike("broadcast", send, receive);
    check_rank("broadcast", root, *this);
    check(ncclBroadcast(send.data, receive.data, elements(send), nccl_type(send.type), root, live(), native(stream)),
          "ncclBroadcast");
  }

  void reduce(Span send, Span receive, Reduction reduction, int root, Stream& stream) override {
    check_alike("reduce", send, receive);
    check_rank("reduce", root, *this);
    check(ncclReduce(send.data, receive.data, elements(send), nccl_type(send.type),
                     nccl_operation(send.type, reduction), root, live(), native(stream)),
          "ncclReduce");
  }

  void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives, Stream& stream) override {
    for (const Transfer& transfer : sends) check_rank("exchange", transfer.peer, *this);
    for (const Transfer& transfer : receives) check_rank("exchange", transfer.peer, *this);
    ncclComm_t communicator = live();
    cudaStream_t queue = native(stream);
    const auto start_each = [&](auto call, std::span<const Transfer> transfers) {
      for (const Transfer& transfer : transfers) {
        const Span& data = transfer.data;
        const ncclResult_t result =
            call(data.data, elements(data), nccl_type(data.type), transfer.peer, communicator, queue);
        if (result != ncclSuccess) return result;
      }
      return ncclSuccess;
    };
    // The group must be ended even when a call inside it fails.
    check(ncclGroupStart(), "ncclGroupStart");
    const ncclResult_t sent = start_each(ncclSend, sends);
    const ncclResult_t received = start_each(ncclRecv, receives);
    const ncclResult_t ended = ncclGroupEnd();
    check(sent, "ncclSend");
    check(received, "ncclRecv");
    check(ended, "ncclGroupEnd");
  }

  // After a network error NCCL's kernels spin for ever, so cudaStreamSynchronize would never return.
  void wait(Stream& stream) override {
    while (!is_done(stream)) std::this_thread::yield();
  }

  bool is_done(Stream& stream) override {
    const cudaError_t progress = cudaStreamQuery(native(stream));
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(live(), &state), "ncclCommGetAsyncError");
    if (state != ncclInProgress) check(state, "a queued NCCL operation");
    if (progress == cudaErrorNotReady) {
      // Not being ready is no error, and no library should find it recorded as one.
      cudaGetLastError();
      return false;
    }
    gpu_.check(progress, "cudaStreamQuery");
    return true;
  }

  std::unique_ptr<Communicator> split(int colour, int key) override {
    if (colour < 0) throw std::invalid_argument("a split needs a colour of 0 or more");
    gpu_.activate();
    ncclComm_t part = nullptr;
    check(ncclCommSplit(live(), colour, key, &part, nullptr), "ncclCommSplit");
    return std::make_unique<NcclCommunicator>(gpu_, part);
  }

  void abort() override {
    if (communicator_ != nullptr) ncclCommAbort(std::exchange(communicator_, nullptr));
  }

 private:
  static cudaStream_t native(Stream& stream) { return device::cuda::activate(stream).get(); }

  [[nodiscard]] ncclComm_t live() const {
    if (communicator_ == nullptr) throw RunError("the communicator was aborted");
    return communicator_;
  }

  /// Aborts first: freeing device memory while the exception unwinds would wait for the stuck kernels.
  void check(ncclResult_t result, const char* call) {
    if (result == ncclSuccess) return;
    const std::string reason = describe(result);
    NcclCommunicator::abort();
    gpu_.fail(call, reason);
  }

  const Gpu& gpu_;
  ncclComm_t communicator_;
  int rank_ = 0;
  int size_ = 0;
  std::vector<Transfer> sends_;
  std::vector<Transfer> receives_;
};

void make_id(const Gpu& gpu, std::string& id) {
  gpu.activate();
  ncclUniqueId made{};
  const ncclResult_t result = ncclGetUniqueId(&made);
  if (result != ncclSuccess) gpu.fail("ncclGetUniqueId", describe(result));
  id.assign(made.internal, sizeof made.internal);
}

Communicator* new_communicator(const Gpu& gpu, const std::string& id, int rank, int size) {
  ncclUniqueId shared{};
  id.copy(shared.internal, sizeof shared.internal);
  gpu.activate();
  ncclComm_t communicator = nullptr;
  const ncclResult_t result = ncclCommInitRank(&communicator, size, shared, rank);
  if (result != ncclSuccess) gpu.fail("ncclCommInitRank", describe(result));
  return new NcclCommunicator(gpu, communicator);
}

}  // namespace
}  // namespace shakedown::mpi

void shakedown_make_nccl_id(shakedown::device::Device& device, std::string& id) {
  shakedown::mpi::make_id(shakedown::device::cuda::gpu_of(device), id);
}

shakedown::mpi::Communicator* shakedown_new_nccl_communicator(shakedown::device::Device& device, const std::string& id,
                                                              int rank, int size) {
  return shakedown::mpi::new_communicator(shakedown::device::cuda::gpu_of(device), id, rank, size);
}
