// direct_sgemm N THREADS SECONDS [CACHE] prints the FLOP/s of cblas_sgemm on N x N matrices. When CACHE is `flushed`,
// they are evicted from the caches before each product, untimed.

#include <cblas.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "bench/gemm/evict.hpp"

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() != 3 && arguments.size() != 4) {
    std::cerr << "usage: direct_sgemm N THREADS SECONDS [flushed|warm]\n";
    return 2;
  }
  const int n = std::stoi(arguments[0]);
  openblas_set_num_threads(std::stoi(arguments[1]));
  const double duration_s = std::stod(arguments[2]);

  std::vector<float> a(static_cast<std::size_t>(n) * static_cast<std::size_t>(n));
  std::vector<float> b(a.size());
  std::vector<float> c(a.size());
  std::mt19937 generator(std::random_device{}());
  std::normal_distribution<float> normal;
  for (auto* matrix : {&a, &b}) std::ranges::generate(*matrix, [&] { return normal(generator); });

  const auto time_products_s = [&](double total_s) {
    std::vector<double> times_s;
    do {
      for (const auto* matrix : {&a, &b, &c}) {
        if (arguments.back() == "flushed")
          shakedown::bench::gemm::evict_from_cpu(matrix->data(), matrix->size() * sizeof(float));
      }
      const auto start = std::chrono::steady_clock::now();
      cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, n, n, n, 1, a.data(), n, b.data(), n, 0, c.data(), n);
      times_s.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
      total_s -= times_s.back();
    } while (total_s > 0);
    return times_s;
  };
  time_products_s(duration_s / 4);
  const std::vector<double> times_s = time_products_s(duration_s);
  std::cout << 2.0 * n * n * n * static_cast<double>(times_s.size()) / std::reduce(times_s.begin(), times_s.end())
            << '\n';
}
