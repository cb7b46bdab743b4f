#pragma once

#include "device/backend.hpp"

// What the module exports for devices. Programs reach these through device/cuda_module.hpp and never link them.
extern "C" {

[[gnu::visibility("default")]] const char* shakedown_module_version();

/// The caller owns the result.
[[gnu::visibility("default")]] shakedown::device::Backend* shakedown_new_cuda_backend();
}
