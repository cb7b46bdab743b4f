#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "tests/standins/cuda/machine.hpp"

// How simulated GPUs reach memory: their own, the host's two NUMA nodes, and each other's.
namespace shakedown::standin {

/// What a kernel, or a copy within a GPU, takes beyond its work.
inline constexpr double kLaunchS = 10e-6;

bool has_nvswitch();
bool have_direct_path(const SimulatedGpu& one, const SimulatedGpu& other);

/// Where memory that the current device pins now would be.
int numa_node_for_new_pages();

cudaIpcMemHandle_t export_memory(void* data);
cudaError_t import_memory(const cudaIpcMemHandle_t& handle, void** data);

void queue_vector_product(const device::Matrix& matrix, const float* vector, float* product, cudaStream_t stream);

/// The way that one copy takes, with its speed and its faults.
class Route {
 public:
  Route(const void* from, const void* to, std::size_t bytes, int device);

  /// Copies, and returns the simulated seconds.
  double carry(const void* from, void* to) const;

 private:
  std::size_t bytes_;
  double seconds_ = 0;
  bool flips_ = false;
  bool loses_ = false;
  /// The PCIe switch that it crosses to reach the host, or -1.
  int pcie_switch_ = -1;
};

}  // namespace shakedown::standin
