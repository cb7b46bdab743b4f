#pragma once

namespace shakedown::device {

/// An entry point of the CUDA back end's module, which is loaded on first use and never unloaded. Null when the module
/// was built without it. Throws RunError when the module cannot be loaded or belongs to another release.
void* cuda_module_symbol(const char* name);

}  // namespace shakedown::device
