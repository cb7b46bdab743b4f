shakedown_library(collector SOURCES collect.cpp USES core run slurm)
