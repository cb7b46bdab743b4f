find_package(GTest REQUIRED CONFIG)
find_package(rapidcheck REQUIRED)
find_program(BATS_PROGRAM bats)
shakedown_precompile(tests HEADERS ${SHAKEDOWN_COMMON_HEADERS} <gmock/gmock.h> OPTIONS -O0 LINKS GTest::gmock)

add_subdirectory(support)
add_subdirectory(core)
add_subdirectory(analysis)
add_subdirectory(slurm)
add_subdirectory(suite)
add_subdirectory(judge)
add_subdirectory(report)

add_subdirectory(standins/nvml)
add_subdirectory(node)
add_subdirectory(plugin)
add_subdirectory(health)

add_subdirectory(standins/cuda)
add_subdirectory(device)
add_subdirectory(mpi)

add_subdirectory(bench)
add_subdirectory(hpl-mxp)
add_subdirectory(peers)

add_subdirectory(sandbox)
add_subdirectory(cli)
add_subdirectory(cluster)
