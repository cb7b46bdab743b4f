#pragma once

#include <functional>
#include <optional>
#include <string>

#include "bench/gemm/stopwatch.hpp"

namespace shakedown::bench::gemm {

/// A way to queue all of a problem's products in the stopwatch's stream.
struct Dispatch {
  std::string description;
  std::function<void()> multiply;
};

/// One product, by the library's candidate of that number or else by its fastest. Nothing when it has no such one.
std::optional<Dispatch> plan_single(const Stopwatch& stopwatch, const device::Gemm& gemm,
                                    std::optional<std::size_t> candidate);

/// The faster of the library's grouped call, and a tuned product for each expert on several streams. The first saves
/// launches, and the second has the newer kernels.
Dispatch plan_grouped(Stopwatch& stopwatch, Operands& operands);

}  // namespace shakedown::bench::gemm
