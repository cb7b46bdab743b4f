shakedown_library(test_support SOURCES support.cpp USES core)
target_compile_definitions(shakedown_test_support
  PRIVATE SHAKEDOWN_SOURCE_DIR="${PROJECT_SOURCE_DIR}" SHAKEDOWN_BUILD_DIR="${PROJECT_BINARY_DIR}")

shakedown_library(made_up_run SOURCES made_up_run.cpp USES run judge test_support)
