shakedown_test(node SOURCES binding_test.cpp kernel_log_test.cpp nvml_test.cpp observer_test.cpp USES node)
if(TARGET nvml_stand_in)
  add_dependencies(node_test nvml_stand_in)
endif()
shakedown_test(kernel_scan SOURCES kernel_scan_test.cpp USES kernel_scan)

# For tests/guest/steps/kernel-log.sh.
add_executable(follow_kmsg follow_kmsg.cpp)
shakedown_configure(follow_kmsg)
target_link_libraries(follow_kmsg PRIVATE shakedown_node)
set_target_properties(follow_kmsg PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standins)
