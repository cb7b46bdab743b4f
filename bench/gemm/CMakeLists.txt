shakedown_benchmark(gemm SOURCES problem.cpp product.cpp)
