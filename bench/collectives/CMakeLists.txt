shakedown_benchmark(collectives SOURCES rules.cpp runner.cpp settings.cpp)
