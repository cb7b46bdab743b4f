#!/usr/bin/env bats
# The shakedown command where there is no Slurm.

bats_require_minimum_version 1.5.0

setup() {
  cd "$BATS_TEST_TMPDIR" || return
  mkdir empty
  : >kmsg
  echo "kernel_log = '$PWD/kmsg'" >shakedown.toml
  export SHAKEDOWN_CONFIG=$PWD/shakedown.toml OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1 OMPI_MCA_oob_tcp_if_include=lo
  export OMPI_MCA_mpi_yield_when_idle=1 SHAKEDOWN_NVML_LIBRARY=$SHAKEDOWN_BUILD_DIR/standins/libnvidia-ml.so.1 SHAKEDOWN_SIMULATED_GPUS=0
}

shakedown() { "$SHAKEDOWN_BUILD_DIR/bin/shakedown" "$@"; }

@test "with no Slurm, the error says what else to do" {
  run -3 env PATH="$PWD/empty" "$SHAKEDOWN_BUILD_DIR/bin/shakedown" run --out run
  [[ $output == *"no Slurm here"*"run --local"*"scripts/quickstart"* && ! -e run ]]
}

@test "bad usage is named, and options are not matched by prefix" {
  run -2 shakedown stauts
  [[ $output == *"did you mean 'status'"* ]]
  run -2 shakedown run --dry
  [[ $output == *"unknown option '--dry'"* ]]
  run -2 shakedown run --profile quik
  [[ $output == *"did you mean 'quick'"* ]]
  run -2 shakedown run --time-budget 1:30
  [[ $output == *"--time-budget"*"not a duration"* ]]
  run -2 shakedown report
  [[ $output == *"DIR is missing"* ]]
  for command in status report cancel resume retest; do
    run -2 shakedown $command empty
    [[ $output == *"holds no run"* ]]
  done
  run -2 shakedown job ../x
  [[ $output == *"not a job id"* ]]
}

@test "a local run needs only mpirun, and a result that is lost is missed and resumed" {
  cat >profile.toml <<'END'
[[test]]
name = "gemm"
benchmark = "gemm"
args = ["--dtype", "fp32", "--shape", "128x128x128", "--duration", "0.2"]
duration = 1
[[test]]
name = "all-reduce"
benchmark = "collectives"
args = ["--scope", "node", "-b", "1K", "-e", "1K"]
cpu_ranks = 2
duration = 1
END
  run -0 --separate-stderr shakedown run --local --profile profile.toml --out run --json
  [[ $(jq -c '[.verdict, [.tasks[].state]]' <<<"$output") == '["accepted",["COMPLETED","COMPLETED"]]' ]]

  printf '%s\n' '[[expect]]' 'benchmark = "gemm"' 'metric = "rate"' 'value = 1e18' 'fail_below = 1e18' 'source = "order"' >order.toml
  run -1 shakedown report run --expected order.toml
  run -1 shakedown status run
  [[ $output == *"Verdict: REJECTED"* ]]
  rm run/expected-by-report.toml

  rm run/tasks/*-gemm/results.jsonl
  run -1 shakedown report run
  [[ $output == *"left no result"*"Verdict: INCOMPLETE"* ]]
  run -0 shakedown resume run
  [[ $(jq -c '[.tasks[].test]' run/report.json) == '["gemm","all-reduce","gemm"]' ]]

  sed -i 's/"schema": 1/"schema": 2/' run/plan.json
  run -2 shakedown report run
  [[ $output == *"use a newer Shakedown"* ]]
}

# The folder is from stand-in GPUs. It stands for those that users keep, so it must never be regenerated.
@test "a run that was saved with schema 1 opens whole" {
  cp -r "$BATS_TEST_DIRNAME/saved_run_schema_1" run
  run -0 shakedown report run --json
  [[ $(jq -c '[.verdict, .simulated, (.results | length), [.tasks[].state], [.nodes[].record.gpus | length]]' <<<"$output") == '["accepted",true,4,["FAILED","COMPLETED"],[8,8]]' ]]
  [[ $(jq -c '.history[0] | [.verdict, .findings[0].node, .findings[0].component]' <<<"$output") == '["rejected","n2","gpu 0000:2a:00"]' ]]
}

@test "import judges pasted rows, from a file or a pipe" {
  echo '1000000000 250000000 float sum -1 10000 100.00 187.50 0 10000 100.00 187.50 0' >rows.txt
  run -0 shakedown import rows.txt --json
  [[ $(jq -s 'map(select(.metric == "busbw"))[0] | .value == 187.5e9 and .params.ranks == 16' <<<"$output") == true ]]
  run -1 shakedown import - < <(sed 's/ 0$/ 32/' rows.txt)
  [[ $output == *all_reduce*FAIL*"[silent-corruption]"* ]]
  run -2 shakedown import shakedown.toml
  [[ $output == *"shakedown.toml is in no format"* ]]
}
