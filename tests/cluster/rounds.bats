#!/usr/bin/env bats
# cancel, resume, retest and the time budget.

load helpers

@test "a cancelled run keeps what it measured, and resume runs only the rest" {
  sandbox_up
  write_profile before during:wait after:pass:second
  submit
  eventually test -e started
  run -0 in_sandbox shakedown status "$RUN" --json
  [[ $(jq -c '[.state, .tests_done, .tests, .running_test]' <<<"$output") == '["running",1,3,"during"]' ]]
  run -2 in_sandbox shakedown resume "$RUN"
  [[ $output == *"still going"* ]]

  in_sandbox shakedown cancel "$RUN"
  [[ -z $(in_sandbox squeue -h -t pending,running) ]]
  wait_for_verdict incomplete
  [[ $(reason_of test-missing) == "Not measured, since the run was cancelled: during, after." ]]

  touch go
  in_sandbox shakedown resume "$RUN"
  wait_for_verdict accepted
  [[ $(report '[.tasks[] | select(.round == 2) | .test]') == '["during","after"]' ]]
  run -0 in_sandbox shakedown resume "$RUN"
  [[ $output == "Nothing is missing"* ]]
}

@test "status does not wait for ever on a run whose jobs were all cancelled" {
  sandbox_up
  write_profile during:wait after
  submit
  eventually test -e started
  in_sandbox scancel --state=PENDING --me
  in_sandbox scancel --me
  wait_for_verdict incomplete
  [[ $(faults) == *task-failed:* ]]
}

@test "a fatal Xid rejects its node, and a replacement is accepted with the history kept" {
  sandbox_up
  write_profile during:wait
  submit --nodelist='n[1-3]'
  eventually test -e started
  echo 'NVRM: Xid (PCI:0000:18:00): 79, GPU has fallen off the bus.' >>sandbox/nodes/n2/kmsg
  # The node guard drains it.
  is_drained() { [[ $(in_sandbox sinfo -h -n n2 -o %T) == drain* ]]; }
  eventually is_drained
  touch go
  wait_for_verdict rejected
  [[ $(faults) == "gpu-off-bus:n2 node-out-of-service:n2" ]]

  run -2 in_sandbox shakedown retest "$RUN" --replace n2=n3
  in_sandbox shakedown retest "$RUN" --replace n2=n4
  wait_for_verdict accepted
  [[ $(measured_by during) == "n1 n3 n4" ]]
  [[ $(report '[.history[] | .verdict, ([.findings[].node] | unique[])]') == '["rejected","n2"]' ]]
}

@test "the time budget ends a run that falls behind" {
  sandbox_up
  write_profile late
  in_sandbox sbatch -w n4 --wrap='sleep infinity'
  in_sandbox sbatch --wait "$SUITE" --profile profile.toml --out "$RUN" --time-budget 10s
  wait_for_verdict incomplete
  [[ $(reason_of test-missing) == *"the time budget ran out"* ]]
}
