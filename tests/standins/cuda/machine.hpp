#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "device/views.hpp"

// The simulated GPUs of this node, as the environment describes them. docs/backends.md lists the variables.
namespace shakedown::standin {

inline constexpr int kPcieLanes = 16;
inline constexpr int kNvlinks = 18;

struct Faults {
  double slowdown = 1;
  bool flip = false;
  bool nan = false;
  bool nudge = false;
  bool stall = false;
  bool no_open = false;
  bool hang = false;
  bool link_down = false;
  int pcie_lanes = kPcieLanes;
  int nvlinks = kNvlinks;
  /// The GPUs that it reaches over PCIe where it should have NVLink.
  std::set<int> cut_off_from;
  bool no_peers = false;
  bool isolated = false;
  bool far_numa = false;
  bool only_far_numa = false;
  bool copy_flip = false;
  bool copy_lost = false;
  bool peer_flip = false;
};

struct SimulatedGpu {
  /// Among all the node's GPUs, visible or not.
  int index = 0;
  int pci_bus = 0;
  /// A hash of the node's name, which starts the UUID.
  std::uint32_t node_hash = 0;
  Faults faults;
};

enum class Wiring : std::uint8_t { kNvswitch, kGrace, kBridges, kPcie, kNoPeers };

struct Machine {
  /// By CUDA's device number.
  std::vector<SimulatedGpu> gpus;
  std::size_t memory_bytes = 0;
  int capability_major = 0;
  int capability_minor = 0;
  std::uint64_t seed = 0;
  /// The hidden ones too.
  std::vector<SimulatedGpu> all_gpus;
  Wiring wiring = Wiring::kNvswitch;
};

/// Read from the environment on first use. A bad variable throws InputError.
const Machine& machine();
const SimulatedGpu& gpu_at(int device);

/// Spoils one element of a result, if the GPU has such a fault.
void spoil(const Faults& faults, const device::Matrix& result);

/// A call that the real library would refuse, or that would fault on a real GPU.
struct Refusal : std::runtime_error {
  /// Each library has a status of its own for these.
  enum class Kind : std::uint8_t { kInvalidValue, kBadHandle, kBadAddress, kUnsupported, kBadUsage };

  Refusal(Kind refusal_kind, const std::string& reason) : std::runtime_error(reason), kind(refusal_kind) {}
  Kind kind;
};

inline void require(bool condition, const char* reason, Refusal::Kind kind = Refusal::Kind::kInvalidValue) {
  if (!condition) throw Refusal(kind, reason);
}

/// Says why on standard error, since a status cannot.
void report(const Refusal& refusal);

/// The body of an entry point. Success is 0 in every one of these libraries.
template <class Status, class Body>
Status guarded(Status (*status_for)(const Refusal&), Body body) {
  try {
    body();
    return Status{};
  } catch (const Refusal& refusal) {
    report(refusal);
    return status_for(refusal);
  }
}

}  // namespace shakedown::standin
