shakedown_benchmark(hpl-mxp
  SOURCES factor_check.cpp factorisation.cpp gmres.cpp local_part.cpp problem.cpp results.cpp settings.cpp
          solver.cpp substitution.cpp test_matrix.cpp)
target_compile_options(shakedown_bench_hpl-mxp PRIVATE -O2)
