if(NOT TARGET shakedown_harness)
  return()
endif()

add_library(bench_faults MODULE faults.cpp)
shakedown_configure(bench_faults)
target_link_libraries(bench_faults PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(bench_faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standins)

shakedown_test(bench
  SOURCES launch.cpp logic_test.cpp device_test.cpp hpl_mxp_test.cpp io_test.cpp
  USES bench_collectives bench_io)
add_dependencies(bench_test bench_faults shakedown-collectives shakedown-gemm shakedown-hpl-mxp shakedown-io)
if(TARGET backend-cuda-simulated)
  add_dependencies(bench_test backend-cuda-simulated)
endif()

set(real_gpu SHAKEDOWN_TEST_BACKEND=cuda SHAKEDOWN_CUDA_BACKEND=${PROJECT_BINARY_DIR}/${SHAKEDOWN_LIB_DIR}/backend-cuda.so)
add_test(NAME bench_gpu COMMAND bench_test --gtest_filter=Benchmarks/OnDevice.*)
set_tests_properties(bench_gpu PROPERTIES TIMEOUT 600 ENVIRONMENT "${real_gpu}" LABELS gpu RESOURCE_LOCK gpu)

shakedown_test(gemm SOURCES launch.cpp gemm_test.cpp USES bench_gemm)
add_dependencies(gemm_test shakedown-gemm)
if(TARGET backend-cuda-simulated)
  add_dependencies(gemm_test backend-cuda-simulated)
endif()
add_test(NAME gemm_gpu COMMAND gemm_test --gtest_filter=Devices/GemmOn.*)
set_tests_properties(gemm_gpu PROPERTIES TIMEOUT 1200 ENVIRONMENT "${real_gpu}" LABELS gpu RESOURCE_LOCK gpu)

shakedown_test(membw SOURCES launch.cpp membw_test.cpp USES bench_membw judge made_up_run)
add_dependencies(membw_test shakedown-membw)
if(TARGET backend-cuda-simulated)
  add_dependencies(membw_test backend-cuda-simulated)
endif()
add_test(NAME membw_gpu COMMAND membw_test --gtest_also_run_disabled_tests --gtest_filter=RealGpus.*)
set_tests_properties(membw_gpu PROPERTIES TIMEOUT 600 ENVIRONMENT "${real_gpu}" LABELS gpu RESOURCE_LOCK gpu)

add_library(mpi_faults MODULE mpi_faults.cpp)
shakedown_configure(mpi_faults)
target_link_libraries(mpi_faults PRIVATE MPI::MPI_CXX)
set_target_properties(mpi_faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standins)

shakedown_test(collectives SOURCES launch.cpp collectives_test.cpp USES bench_collectives import)
add_dependencies(collectives_test mpi_faults shakedown-collectives)
foreach(stand_in backend-cuda-simulated nvml_stand_in)
  if(TARGET ${stand_in})
    add_dependencies(collectives_test ${stand_in})
  endif()
endforeach()
