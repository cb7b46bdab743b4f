shakedown_library(collector SOURCES collect.cpp USES core run slurm)

add_subdirectory(import)
