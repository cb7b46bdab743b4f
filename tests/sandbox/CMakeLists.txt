# Tests of the shell scripts, written for Bats.
find_program(BATS_PROGRAM bats)
if(NOT BATS_PROGRAM OR NOT TARGET MPI::MPI_CXX)
  shakedown_leave_out("the scripts' tests" "they need Bats and MPI (scripts/setup brings both)")
  return()
endif()

add_executable(rank_sum rank_sum.cpp)
shakedown_configure(rank_sum)
target_link_libraries(rank_sum PRIVATE MPI::MPI_CXX)

function(shakedown_bats_test name file)
  cmake_parse_arguments(ARG "" "" "LABELS;ENVIRONMENT" ${ARGN})
  add_test(NAME ${name} COMMAND ${BATS_PROGRAM} --print-output-on-failure ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 LABELS "${ARG_LABELS}"
                       ENVIRONMENT "SHAKEDOWN_BUILD_DIR=${PROJECT_BINARY_DIR};${ARG_ENVIRONMENT}")
endfunction()

shakedown_bats_test(sandbox_jobs jobs.bats LABELS cluster)
shakedown_bats_test(sandbox_jobs_unprivileged jobs.bats LABELS cluster ENVIRONMENT TEST_UNPRIVILEGED=true)
shakedown_bats_test(sandbox_lifecycle lifecycle.bats LABELS cluster)
shakedown_bats_test(scripts_setup setup.bats)
shakedown_bats_test(scripts_usage usage.bats)
