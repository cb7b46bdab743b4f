// direct_allreduce BYTES ITERATIONS REPEATS prints the median bytes per second of a loop of MPI_Allreduce on floats.

#include <mpi.h>

#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() != 3) {
    std::cerr << "usage: direct_allreduce BYTES ITERATIONS REPEATS\n";
    return 2;
  }
  const std::vector<float> send(std::stoul(arguments[0]) / sizeof(float), 1);
  std::vector<float> receive(send.size());
  const int iterations = std::stoi(arguments[1]);
  std::vector<double> times_s(std::stoul(arguments[2]));

  MPI_Init(nullptr, nullptr);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const auto run = [&](int operations) {
    for (int operation = 0; operation < operations; ++operation) {
      MPI_Allreduce(send.data(), receive.data(), static_cast<int>(send.size()), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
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
  if (rank == 0) std::cout << static_cast<double>(send.size() * sizeof(float)) / times_s.at(times_s.size() / 2) << '\n';
  MPI_Finalize();
}
