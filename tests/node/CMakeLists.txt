shakedown_test(node SOURCES binding_test.cpp kernel_log_test.cpp nvml_test.cpp observer_test.cpp USES node)
if(TARGET nvml_stand_in)
  add_dependencies(node_test nvml_stand_in)
endif()
