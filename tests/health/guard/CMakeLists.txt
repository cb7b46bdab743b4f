shakedown_test(guard SOURCES guard_test.cpp simulation.cpp USES guard)

if(BATS_PROGRAM)
  shakedown_bats_test(guard_hooks hooks.bats)
  if(TARGET shakedown-slurm AND TARGET nvml_stand_in)
    shakedown_bats_test(guard_cluster cluster.bats LABELS cluster)
  endif()
endif()
