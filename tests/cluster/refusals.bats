#!/usr/bin/env bats
# A run that cannot work says so before any array goes in, and says what to do.

load helpers

# Expects the submitting job to fail with this status, and its output to match.
refused() {
  local status=$1 pattern=$2
  shift 2
  rm -f shakedown-*.out
  run "-$status" in_sandbox sbatch --wait "$SUITE" --profile profile.toml --out "$RUN" "$@"
  # shellcheck disable=SC2053 # it is a pattern
  [[ $(cat shakedown-*.out) == $pattern ]]
  [[ $(in_sandbox squeue -h -t all -o %j) != *shakedown-task* ]]
}

@test "mistakes in the profile and the options, after which the same folder still serves" {
  sandbox_up
  write_profile one
  add_to_profile '[site]' 'modlues = ["cuda"]'
  refused 2 "*profile.toml:12: unknown key 'modlues'; did you mean 'modules'?"
  run -2 in_sandbox shakedown status "$RUN" --wait
  [[ $output == *"did you mean 'modules'"* ]]

  write_profile one
  refused 2 "*not in the partition 'main': n\[5-9]*" --nodes 'n[3-9]'
  add_to_profile '[[test]]' 'name = "g"' 'benchmark = "gemm"' 'args = ["--shape", "big"]' 'duration = 1'
  refused 2 "*test 'g' has bad options*--shape*"

  write_profile one
  add_to_profile '[site]' 'modules = ["no-such-module"]'
  refused 2 "*cannot load the profile's modules (no-such-module)*"

  write_profile one
  add_to_profile '[site]' 'launcher = "srun"' 'srun_args = ["--mpi=none"]'
  refused 3 "*an MPI program does not start*"

  write_profile one
  submit
  wait_for_verdict accepted
  run -2 submit
  grep -q "already holds a run" shakedown-*.out
  wait_for_verdict accepted
}

@test "a run folder that is not shared, is full, or cannot be written" {
  sandbox_up
  write_profile one
  touch file
  RUN=$WORK/file/run refused 3 "*cannot make the folder*Give --out a folder that you can write*"

  needs_namespaces
  RUN=$WORK/sandbox/local/run refused 2 "*on n\[2-4], the run folder * is not shared*every node mounts*"
  mkdir small frozen
  on_node n1 run mount -t tmpfs -o size=1m tmpfs "$WORK/small"
  RUN=$WORK/small/run refused 3 "*is too full*"
  on_node n1 run mount -t tmpfs -o ro tmpfs "$WORK/frozen"
  RUN=$WORK/frozen/run refused 3 "*Read-only file system*"
}

@test "a submit limit that leaves no room for a task" {
  sandbox_up --conf AccountingStorageEnforce=associations,limits
  limit_submitted_jobs 2
  write_profile one
  refused 3 "*MaxSubmitJob*"
  wait_for_verdict incomplete
  [[ $(reason_of test-missing) == *MaxSubmitJob* ]]
}
