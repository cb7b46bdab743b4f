shakedown_benchmark(hpl-mxp
  SOURCES factor_check.cpp factorisation.cpp gmres.cpp local_part.cpp problem.cpp results.cpp settings.cpp
          solver.cpp substitution.cpp test_matrix.cpp)
shakedown_optimise_target(shakedown_bench_hpl-mxp -O2)
