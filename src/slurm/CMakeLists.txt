shakedown_library(slurm SOURCES client.cpp cluster.cpp jobs.cpp nodes.cpp submit.cpp USES core)
