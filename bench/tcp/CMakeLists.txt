shakedown_benchmark(tcp SOURCES link.cpp loss.cpp)
target_link_libraries(shakedown_bench_tcp PUBLIC shakedown_bench_pairs shakedown_tcp)
