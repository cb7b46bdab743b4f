#pragma once

#include <string>

namespace shakedown::node {

struct VerbsAnswer {
  /// The call that failed, such as "ibv_create_cq". Empty when all went well.
  std::string failed_call;
  /// Its errno, or 0 when the library or the device was not found.
  int error = 0;
};

/// Opens an RDMA device, and makes and destroys a protection domain and a completion queue: commands that only a
/// card with a working control path answers. It sends nothing. It loads `library` for good, and can hang, so it is
/// for a child process.
VerbsAnswer probe_verbs(const std::string& library, const std::string& device);

}  // namespace shakedown::node
