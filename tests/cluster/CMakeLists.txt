# The suite on real Slurm. Several files, so that CTest can run them side by side.
if(NOT BATS_PROGRAM OR NOT TARGET shakedown-gemm)
  return()
endif()

foreach(name whole_run tasks nodes rounds placement refusals)
  shakedown_bats_test(suite_${name} ${name}.bats LABELS cluster)
endforeach()
if(TARGET backend-cuda-simulated)
  shakedown_bats_test(suite_simulated_gpus simulated_gpus.bats LABELS cluster)
endif()
