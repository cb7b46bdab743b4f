if(NOT SHAKEDOWN_NVML_INCLUDE_DIR)
  return()
endif()

add_library(nvml_stand_in MODULE events.cpp machine.cpp nvml_stand_in.cpp readings.cpp)
shakedown_configure(nvml_stand_in)
target_include_directories(nvml_stand_in SYSTEM PRIVATE ${SHAKEDOWN_NVML_INCLUDE_DIR})
target_link_libraries(nvml_stand_in PRIVATE shakedown_core)
target_link_options(nvml_stand_in PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(nvml_stand_in PROPERTIES
  OUTPUT_NAME nvidia-ml SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standins)
