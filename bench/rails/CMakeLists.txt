shakedown_benchmark(rails SOURCES counters.cpp lead.cpp memory.cpp plan.cpp settings.cpp station.cpp survey.cpp
                    LINKS ${CMAKE_DL_LIBS})
target_link_libraries(shakedown_bench_rails PUBLIC shakedown_bench_pairs shakedown_verbs)
