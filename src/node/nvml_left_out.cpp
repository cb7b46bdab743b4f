#include "core/error.hpp"
#include "node/nvml_calls.hpp"

namespace shakedown::node {

void query_nvml(const std::string& /*library*/, const std::function<void(const GpuInventory&)>& /*report*/) {
  throw RunError("this Shakedown was built without nvml.h");
}

}  // namespace shakedown::node
