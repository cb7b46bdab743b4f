// lapack_dsgesv N THREADS prints the FLOP/s, by HPL-MxP's count, of LAPACK's mixed-precision solver on the default
// matrix of shakedown-hpl-mxp. As there, a small solve warms up, and all memory is touched before the clock starts.

#include <cblas.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include "bench/hpl-mxp/test_matrix.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void dsgesv_(const int* n, const int* right_sides, double* a, const int* a_stride, int* pivots,
                        const double* b, const int* b_stride, double* x, const int* x_stride, double* work,
                        float* single_work, int* iterations, int* status);

namespace {

namespace hpl = shakedown::bench::hpl;

/// 0 when it had to fall back to FP64.
double solve_rate(int n) {
  const hpl::Problem problem{.n = n};
  const hpl::FasiHigham base = hpl::FasiHigham::for_size(n);
  const auto size = static_cast<std::size_t>(n);
  std::vector<double> a;
  a.reserve(size * size);
  for (int column = 0; column < n; ++column) {
    for (int row = 0; row < n; ++row) {
      const double start = row == column ? 1 : row < column ? -base.b : -base.a;
      a.push_back(hpl::row_scale(problem.seed, row) * (start + base.a * base.b * std::min(row, column)) *
                  hpl::column_scale(problem.seed, column));
    }
  }
  const std::vector<double> b = hpl::right_side(problem);
  std::vector<double> x(size);
  std::vector<double> work(size);
  std::vector<float> single_work(size * (size + 1));
  std::vector<int> pivots(size);
  const int one = 1;
  int iterations = 0;
  int status = 0;
  const auto start = std::chrono::steady_clock::now();
  dsgesv_(&n, &one, a.data(), &n, pivots.data(), b.data(), &n, x.data(), &n, work.data(), single_work.data(),
          &iterations, &status);
  const double time_s = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return status == 0 && iterations >= 0 ? problem.flops() / time_s : 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() != 2) {
    std::cerr << "usage: lapack_dsgesv N THREADS\n";
    return 2;
  }
  openblas_set_num_threads(std::stoi(arguments[1]));
  solve_rate(512);
  const double rate = solve_rate(std::stoi(arguments[0]));
  std::cout << rate << '\n';
  return rate > 0 ? 0 : 1;
}
