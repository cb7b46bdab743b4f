#include "bench/harness/benchmark.hpp"

int main(int argc, char** argv) {
  return shakedown::bench::run_benchmark(shakedown::bench::this_benchmark(), {argv + 1, argv + argc});
}
