// direct_allreduce BYTES ITERATIONS REPEATS prints the median bytes per second of a loop of MPI_Allreduce on floats.

#include <mpi.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

namespace {

using Floats = std::unique_ptr<float, void (*)(void*)>;

// Some CPUs copy at half speed between buffers that are a few bytes out of step.
Floats page_aligned_ones(std::size_t count) {
  constexpr std::size_t kPageBytes = 4096;
  const std::size_t bytes = ((count * sizeof(float) / kPageBytes) + 1) * kPageBytes;
  Floats values(static_cast<float*>(std::aligned_alloc(kPageBytes, bytes)), std::free);
  if (!values) std::abort();
  std::fill_n(values.get(), count, 1.0F);
  return values;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() != 3) {
    std::cerr << "usage: direct_allreduce BYTES ITERATIONS REPEATS\n";
    return 2;
  }
  const std::size_t count = std::stoul(arguments[0]) / sizeof(float);
  const Floats send = page_aligned_ones(count);
  const Floats receive = page_aligned_ones(count);
  const int iterations = std::stoi(arguments[1]);
  std::vector<double> times_s(std::stoul(arguments[2]));

  MPI_Init(nullptr, nullptr);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const auto run = [&](int operations) {
    for (int operation = 0; operation < operations; ++operation) {
      MPI_Allreduce(send.get(), receive.get(), static_cast<int>(count), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    }
  };

  run(5);
  for (double& time_s : times_s) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double start_s = MPI_Wtime();
    run(iterations);
    const double own_s = (MPI_Wtime() - start_s) / iterations / ranks;
    MPI_Allreduce(&own_s, &time_s, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
  std::ranges::sort(times_s);
  if (rank == 0) std::cout << static_cast<double>(count * sizeof(float)) / times_s.at(times_s.size() / 2) << '\n';
  MPI_Finalize();
}
