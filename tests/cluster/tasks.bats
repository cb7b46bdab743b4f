#!/usr/bin/env bats
# Tasks that go wrong.

load helpers

@test "a killed task leaves the run incomplete, blames no node, and is the only one resumed" {
  sandbox_up
  write_profile killed:wait next later:pass:second
  submit
  eventually test -e started
  in_sandbox scancel --signal=KILL "$(running_task)"
  wait_for_verdict incomplete
  [[ $(faults) == "task-failed: test-missing:" ]]
  [[ $(report '[.tasks[].state]') == '["CANCELLED","COMPLETED","COMPLETED"]' ]]

  touch go
  in_sandbox shakedown resume "$RUN"
  wait_for_verdict accepted
  [[ $(report '[.tasks[] | select(.round == 2) | .test]') == '["killed"]' ]]
  [[ $(report '[.history[].verdict]') == '["incomplete"]' ]]
}

@test "a COMPLETED task with no result is an error, and one that ignores its deadline is ended" {
  sandbox_up
  write_profile silent:silent next stuck:stuck
  add_to_profile 'timeout = 2'
  submit
  wait_for_verdict incomplete
  [[ $(faults) == "benchmark-hung: task-no-result: test-missing:" ]]
  [[ $(reason_of task-no-result) == *"(Slurm: COMPLETED), but left no result"* ]]
  [[ $(measured_by next) == "n1 n2 n3 n4" ]]
}

@test "a hung task says where, and the other nodes are measured without the hung one" {
  sandbox_up
  # The real benchmark, whose rank on n3 never stops computing.
  cat >gemm <<END
#!/bin/sh
[ "\$SLURMD_NODENAME" = n3 ] && duration=1h || duration=0.1
exec "$SHAKEDOWN_BUILD_DIR/bin/shakedown-gemm" --dtype fp32 --shape 256x256x256 --threads 1 --duration \$duration "\$@"
END
  chmod +x gemm
  write_profile
  add_to_profile '[[test]]' 'name = "gemm"' 'program = "gemm"' 'duration = 1' 'timeout = 40'
  submit
  wait_for_verdict incomplete
  [[ $(faults) == "benchmark-hung:n3 node-not-measured:n3" ]]
  [[ $(reason_of benchmark-hung) == *"n3 stood in '"*256x256x256*"n[1-2,4] waited for other ranks"* ]]
  [[ $(measured_by gemm) == "n1 n2 n4" ]]
}
