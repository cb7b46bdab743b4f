# Tests of the shell scripts, written for Bats.
if(NOT BATS_PROGRAM OR NOT TARGET MPI::MPI_CXX)
  shakedown_leave_out("the scripts' tests" "they need Bats and MPI (scripts/setup brings both)")
  return()
endif()

add_executable(rank_sum rank_sum.cpp)
shakedown_configure(rank_sum)
target_link_libraries(rank_sum PRIVATE MPI::MPI_CXX)

shakedown_bats_test(sandbox_jobs jobs.bats LABELS cluster)
shakedown_bats_test(sandbox_jobs_unprivileged jobs.bats LABELS cluster ENVIRONMENT TEST_UNPRIVILEGED=true)
shakedown_bats_test(sandbox_lifecycle lifecycle.bats LABELS cluster)
shakedown_bats_test(scripts_setup setup.bats)
shakedown_bats_test(scripts_usage usage.bats)
