add_library(verbs_stand_in MODULE verbs_stand_in.cpp)
shakedown_configure(verbs_stand_in)
set_target_properties(verbs_stand_in PROPERTIES
  OUTPUT_NAME ibverbs-simulated LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standins)
