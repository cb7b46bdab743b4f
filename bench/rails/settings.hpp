#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/pairs/settings.hpp"
#include "mpi/verbs/port.hpp"

namespace shakedown::bench::rails {

/// The ports that --devices names, as "mlx5_0" or "mlx5_0:1".
struct DeviceFilter {
  Strings names;
  /// The list began with ^.
  bool excludes = false;

  [[nodiscard]] bool allows(const std::string& device, int port) const;
  /// The user has said which ports are the fabric.
  [[nodiscard]] bool names_the_fabric() const { return !names.empty() && !excludes; }
};

struct GidChoice {
  /// From --gid-index: used whatever it is.
  std::optional<int> forced;
  /// From NCCL_IB_GID_INDEX: used where it is routable.
  std::optional<int> preferred;
};

/// One kind of transfer.
struct Kind {
  mpi::verbs::Operation operation = mpi::verbs::Operation::kWrite;
  bool on_gpu = false;
};

struct Settings {
  pairs::ScanSettings scan;
  std::vector<mpi::verbs::Operation> operations;
  /// "host" and "gpu". None for host memory, and on the CUDA back end GPU memory too.
  Strings memories;
  /// Without its operation.
  mpi::verbs::Load load;
  /// Without its device, port and GID.
  mpi::verbs::Route route;
  DeviceFilter devices;
  GidChoice gid;
  /// What the user says that the fabric has.
  std::optional<std::size_t> rails;
  std::optional<double> port_bits_per_s;
};

std::vector<Option> declared_options();
Settings read_settings(const Options& options);

}  // namespace shakedown::bench::rails
