if(NOT TARGET shakedown_harness)
  return()
endif()

add_library(io_faults MODULE io_faults.cpp)
shakedown_configure(io_faults)
target_link_libraries(io_faults PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(io_faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standins)

shakedown_test(bench
  SOURCES launch.cpp logic_test.cpp io_test.cpp
  USES bench_collectives bench_gemm bench_io)
add_dependencies(bench_test io_faults shakedown-collectives shakedown-gemm shakedown-io)
