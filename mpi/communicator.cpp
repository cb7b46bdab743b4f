#include "mpi/communicator.hpp"

#include "core/error.hpp"
#include "core/process.hpp"
#include "device/cuda_module.hpp"
#include "mpi/mpi_communicator.hpp"
#include "mpi/nccl/entry.hpp"

namespace shakedown::mpi {
namespace {

template <class Function>
Function* nccl_entry(const char* name) {
  void* entry = device::cuda_module_symbol(name);
  if (entry == nullptr) {
    throw RunError("the CUDA back end was built without NCCL: build again with NCCL_HOME set to where it is installed");
  }
  return reinterpret_cast<Function*>(entry);
}

/// Made by rank 0. If it cannot, every rank throws, and none is left waiting.
std::string shared_nccl_id(const Group& group, device::Device& device) {
  std::string id;
  std::string failure;
  if (group.rank() == 0) {
    try {
      nccl_entry<decltype(shakedown_make_nccl_id)>("shakedown_make_nccl_id")(device, id);
    } catch (const RunError& error) {
      failure = "on " + this_node_name() + ", " + error.what();
    }
  }
  failure = group.broadcast(failure);
  if (!failure.empty()) throw RunError(failure);
  return group.broadcast(id);
}

}  // namespace

void require_nccl() { nccl_entry<decltype(shakedown_make_nccl_id)>("shakedown_make_nccl_id"); }

std::unique_ptr<Communicator> connect(const Group& group, device::Device& device) {
  if (device.info().backend == "cpu") return connect_over_mpi(group);
  const std::string id = shared_nccl_id(group, device);
  auto* create = nccl_entry<decltype(shakedown_new_nccl_communicator)>("shakedown_new_nccl_communicator");
  return std::unique_ptr<Communicator>(create(device, id, group.rank(), group.size()));
}

}  // namespace shakedown::mpi
