find_package(GTest REQUIRED CONFIG)
find_package(rapidcheck REQUIRED)

add_subdirectory(support)
add_subdirectory(core)

add_subdirectory(standins/nvml)
add_subdirectory(node)
add_subdirectory(plugin)

add_subdirectory(standins/cuda)
add_subdirectory(device)
add_subdirectory(mpi)

add_subdirectory(bench)
add_subdirectory(peers)

add_subdirectory(sandbox)
