# shellcheck shell=bash
# Shared by the suite's tests. Each test has a folder, and a sandbox of its own.

load ../sandbox/helpers

SUITE=$SOURCE_DIR/jobs/full_suite.sbatch
SANDBOX=$SOURCE_DIR/scripts/sandbox

setup() {
  WORK=$(realpath "$(mktemp -d)")
  chmod 755 "$WORK"
  RUN=$WORK/run
  cd "$WORK" || return
}

teardown() {
  if [[ -z ${BATS_TEST_COMPLETED:-} && -z ${BATS_TEST_SKIPPED:-} ]]; then
    tail -n 30 shakedown-*.out "$RUN"/logs/[cs]*.log || true
    jq -c '.findings[], (.tasks[] | [.job_id, .test, .state, .nodes, .end.last_output])' "$RUN/report.json" || true
    in_sandbox squeue || true
  fi
  cd /
  [[ ! -e $WORK/sandbox ]] || "$SANDBOX" down "$WORK/sandbox"
  rm -rf "$WORK"
}

sandbox_up() { "$SANDBOX" up "$WORK/sandbox" "$@" >up.out 3>&-; }

in_sandbox() { "$SANDBOX" run "$WORK/sandbox" "$@" 3>&-; }

on_node() { "$SANDBOX" node "$WORK/sandbox" "$@" 3>&-; }

needs_namespaces() { grep -q namespace up.out || skip "it needs a mount namespace for each node"; }

# Writes profile.toml, with a stand-in test for each NAME:MODE:PHASE.
write_profile() {
  local test name mode phase
  printf '[pacing]\ncheck_interval = 1\nbusy_wait = %s\nlaunch_overhead = 1\n' "${BUSY_WAIT_S:-600}" >profile.toml
  for test; do
    IFS=: read -r name mode phase <<<"$test"
    printf '[[test]]\nname = "%s"\nphase = "%s"\nprogram = "%s"\nargs = ["%s", "%s"]\nduration = 1\n' \
      "$name" "${phase:-first}" "$SOURCE_DIR/tests/standins/benchmark" "${mode:-pass}" "$WORK"
  done >>profile.toml
}

add_to_profile() { printf '%s\n' "$@" >>profile.toml; }

# Submits profile.toml, and returns when planning is over. Arguments go to sbatch.
submit() { in_sandbox sbatch --wait "$@" "$SUITE" --profile profile.toml --out "$RUN"; }

wait_for_verdict() {
  local status=0
  in_sandbox timeout 800 shakedown status "$RUN" --wait >status.out || status=$?
  [[ $(report .verdict) == "$1" ]]
  if [[ $1 == accepted ]]; then ((status == 0)); else ((status == 1)); fi
}

report() { jq -rc "$1" "$RUN/report.json"; }

# The failures and errors, as sorted CHECK:NODE.
faults() { report '[.findings[] | select(.status == "fail" or .status == "error") | "\(.check):\(.node // "")"] | sort | join(" ")'; }

reason_of() { report ".findings[] | select(.check == \"$1\") | .reason"; }

measured_by() { report "[.results[] | select(.test == \"$1\") | .nodes[]] | sort | join(\" \")"; }

running_task() { in_sandbox squeue -h -t running -o '%i %j' | awk '/shakedown-task/ { print $1 }'; }

queue_is_empty() { [[ -z $(in_sandbox squeue -h) ]]; }

controller_has() { [[ $(in_sandbox scontrol show assoc_mgr flags=assoc) == *"$1"* ]]; }

limit_submitted_jobs() {
  in_sandbox sacctmgr -i modify user "$(id -un)" set "MaxSubmitJobs=$1"
  eventually controller_has "MaxSubmitJobs=$1"
}
