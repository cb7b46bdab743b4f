#pragma once

#include <cstddef>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace shakedown::bench::gemm {

/// From the caches of every core. Writing over a CPU's cache instead would take far longer than a small product, and
/// leave too little timed work for a steady rate.
inline void evict_from_cpu(const void* data, std::size_t size_bytes) {
  constexpr std::size_t kLineBytes = 64;
  const auto* bytes = static_cast<const char*>(data);
#if defined(__x86_64__)
  for (std::size_t offset = 0; offset < size_bytes; offset += kLineBytes) _mm_clflush(bytes + offset);
  _mm_mfence();
#elif defined(__aarch64__)
  for (std::size_t offset = 0; offset < size_bytes; offset += kLineBytes) {
    asm volatile("dc civac, %0" : : "r"(bytes + offset) : "memory");
  }
  asm volatile("dsb ish" : : : "memory");
#else
#error "evicting cache lines is written for x86-64 and aarch64"
#endif
}

}  // namespace shakedown::bench::gemm
