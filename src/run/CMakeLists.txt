shakedown_library(run SOURCES coverage.cpp run.cpp run_folder.cpp USES core)
