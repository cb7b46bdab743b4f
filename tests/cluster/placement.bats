#!/usr/bin/env bats
# What the user and the site ask for reaches every job, within Slurm's limits.

load helpers

@test "partition, account, QOS, reservation and node list reach every job" {
  sandbox_up --conf 'PartitionName=second Nodes=ALL MaxTime=5' --conf AccountingStorageEnforce=associations,limits,qos
  in_sandbox sacctmgr -i add qos gold
  in_sandbox sacctmgr -i add account buyer
  in_sandbox sacctmgr -i add user "$(id -un)" account=buyer qos=normal,gold
  in_sandbox scontrol create reservation reservationname=ours nodes='n[2-4]' users="$(id -un)" starttime=now duration=60
  write_profile one two:pass:second
  eventually in_sandbox sbatch --test-only -A buyer -q gold --wrap=true
  submit -p second -A buyer -q gold --reservation=ours --nodelist='n[3-4]' --exclusive
  wait_for_verdict accepted
  [[ $(measured_by two) == "n3 n4" ]]
  eventually queue_is_empty
  run -0 in_sandbox squeue -h -t completed -o '%P|%a|%q|%v|%N'
  ((${#lines[@]} >= 4))
  run -1 grep -Ev '^second\|buyer\|gold\|ours\|(n3|n4|n\[3-4\])$' <<<"$output"
}

@test "every test runs within MaxArraySize and a limit on submitted jobs" {
  sandbox_up --conf MaxArraySize=2 --conf AccountingStorageEnforce=associations,limits
  limit_submitted_jobs 3
  write_profile one two three four:pass:second
  submit
  wait_for_verdict accepted
  [[ $(report '[.tasks[].test]') == '["one","two","three","four"]' ]]
  grep -q MaxSubmitJob "$RUN"/arrays/*.json
}

@test "the site's modules, variables and arguments are used and recorded" {
  sandbox_up
  mkdir -p modules/init
  echo 'module() { [[ $2 == nccl/2.28 ]] && export NCCL_NET_PLUGIN=site-plugin; }' >modules/init/bash
  write_profile one
  add_to_profile '[site]' 'modules = ["nccl/2.28"]' 'srun_args = ["--job-name=site-step"]' 'sbatch_args = ["--comment=site"]' \
    '[site.env]' 'SITE_WORD = "with ${NCCL_NET_PLUGIN}"' 'SITE_TOKEN = "$HOME"'
  MODULESHOME=$WORK/modules submit
  wait_for_verdict accepted
  [[ $(report '.results[0].context.word') == "with site-plugin" ]]
  [[ $(report '.tasks[0].start.environment | [.NCCL_NET_PLUGIN, .SITE_TOKEN]') == '["site-plugin","(hidden)"]' ]]
  [[ $(in_sandbox sacct -nP -j "$(report '.tasks[0].job_id')" -o jobname,comment) == *"|site"*"site-step|"* ]]
  grep -q 'nccl/2.28' "$RUN/report.html"
}

# Prints the Slurm commands that planning a run on these nodes calls.
calls_for() {
  : >calls
  in_sandbox sh -c 'PATH=$PWD/spies:$PATH "$@"' - sbatch --wait "$SUITE" --profile profile.toml --out "$RUN" --nodes "$1" >/dev/null
  wait_for_verdict accepted
  eventually queue_is_empty
  sort calls | uniq -c
  rm -r "$RUN"
}

@test "the number of Slurm calls does not grow with the nodes" {
  sandbox_up
  mkdir spies
  for command in sbatch squeue sinfo scontrol sacct scancel salloc; do
    printf '#!/bin/sh\n! grep -qze --in-job /proc/$PPID/cmdline || echo %s >>%s/calls\nexec %s "$@"\n' \
      $command "$WORK" "$(in_sandbox which $command)" >spies/$command
  done
  chmod +x spies/*
  write_profile one two:pass:second
  calls_for 'n[1-2]' >two
  calls_for 'n[1-4]' >four
  grep -q '4 sbatch' two
  diff two four
}

@test "a dry run prints the plan and submits nothing" {
  sandbox_up --conf 'PartitionName=main Nodes=ALL Default=YES MaxTime=3'
  run -0 in_sandbox "$SUITE" --profile acceptance --dry-run --out "$RUN"
  [[ $output == *"Shortened to fit the partition's time limit of 3 min"*"Expected duration"* ]]
  [[ ! -e $RUN && -z $(in_sandbox sacct -n) ]]
}

@test "a quota below the cluster's size ends the run with Slurm's reason" {
  sandbox_up --conf AccountingStorageEnforce=associations,limits
  in_sandbox sacctmgr -i modify user "$(id -un)" set GrpTRES=cpu=16
  eventually controller_has GrpTRES=cpu=16
  BUSY_WAIT_S=3 write_profile one
  submit
  wait_for_verdict incomplete
  [[ $(reason_of test-missing) == *AssocGrpCpuLimit* ]]
}

@test "one node that cannot start MPI does not stop the preflight" {
  sandbox_up
  printf '#!/bin/sh\n[ "$SLURMD_NODENAME" != n2 ] || echo export OMPI_MCA_pml=absent\n' >break-n2
  chmod +x break-n2
  write_profile one
  add_to_profile '[site]' 'launcher = "srun"' "srun_args = ['--task-prolog=$WORK/break-n2', '--kill-on-bad-exit=1']"
  submit --nodelist='n[1-4]'
  wait_for_verdict accepted
  [[ $(reason_of preflight-partial) == *"worked on some nodes, but failed on n[1-4]"* ]]
}
