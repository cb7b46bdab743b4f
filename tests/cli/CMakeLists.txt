if(BATS_PROGRAM AND TARGET shakedown-gemm)
  shakedown_bats_test(cli cli.bats)
endif()
