shakedown_benchmark(membw SOURCES host_copies.cpp own_memory.cpp peer_copies.cpp rig.cpp settings.cpp)
