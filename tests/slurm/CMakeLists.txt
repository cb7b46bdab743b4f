shakedown_test(slurm SOURCES slurm_test.cpp USES slurm collector made_up_run)
