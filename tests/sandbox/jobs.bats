#!/usr/bin/env bats
# What jobs find in one sandbox. CTest runs this as the caller and, with TEST_UNPRIVILEGED, as an ordinary user.

load helpers

setup_file() {
  make_work_folder
  copy_unpacked_programs
  cp "$SHAKEDOWN_BUILD_DIR/tests/sandbox/rank_sum" "$WORK/"
  export DIR="$WORK/it's #1, 100%n \"odd\" é"
  DIR+=$(printf " and long%.0s" {1..15})
  sandbox up "$DIR" --simulate-gpus --conf AccountingStorageEnforce=associations,limits --conf KillWait=3 \
    --conf MaxArraySize=7 >"$WORK/up.out"
}

teardown_file() {
  cd /
  sandbox down "$DIR"
  assert_nothing_left "$DIR"
  rm -rf "$WORK"
}

setup() { cd "$WORK" || return; }

in_sandbox() { sandbox run "$DIR" "$@"; }

is_isolated() { grep -q namespace "$WORK/up.out"; }

is_recorded() { [[ $(in_sandbox sacct -nXP -j "$1" -o state) == "$2" ]]; }

@test "four nodes are idle, and --conf replaces and adds lines without complaint" {
  run -0 in_sandbox sinfo -h -o '%P %N %c %t %G'
  [[ $output == "main* n[1-4] 8 idle gpu:8" ]]
  run -0 in_sandbox scontrol show config
  [[ $output =~ KillWait\ +=\ 3 && $output =~ MaxArraySize\ +=\ 7 ]]
}

@test "run keeps the folder, the environment and the exit status" {
  WORD=kept run -7 in_sandbox sh -c 'echo "$PWD $WORD $SHAKEDOWN_PROFILE"; exit 7'
  [[ $output == "$WORK kept smoke" ]]
}

@test "another cluster's job and defaults do not reach the sandbox" {
  SLURM_CONF=/dev/null SLURM_JOB_ID=999999 SBATCH_PARTITION=theirs SLURM_PARTITION=theirs \
    run -0 in_sandbox srun printenv SLURM_JOB_PARTITION
  [[ $output == main ]]
}

@test "MPI starts through PMIx" {
  run -0 in_sandbox srun -N4 -n8 --mpi=pmix ./rank_sum
  [[ $output == *"sum of ranks: 28"* ]]
}

@test "MPI starts through mpirun, and the job reaches accounting" {
  job=$(in_sandbox sbatch --parsable -N4 -n8 -o mpirun.out --wrap 'mpirun ./rank_sum')
  eventually is_recorded "$job" COMPLETED
  grep -q "sum of ranks: 28" mpirun.out
}

@test "jobs get the simulated GPUs that they ask for" {
  run -0 in_sandbox srun --gpus=3 printenv CUDA_VISIBLE_DEVICES SHAKEDOWN_SIMULATED_GPUS
  [[ $output == $'0,1,2\n8' ]]
}

@test "hooks run, and can call Slurm" {
  printf '#!/bin/sh\nsinfo -h -o %%P >"%s/$SLURMD_NODENAME.prolog"\n' "$WORK" >"$DIR/prolog.d/record"
  chmod 755 "$DIR/prolog.d/record"
  in_sandbox srun -w n3 true
  rm "$DIR/prolog.d/record"
  [[ $(<n3.prolog) == "main*" ]]
}

@test "accounting limits are enforced" {
  user=$(in_sandbox id -un)
  is_refused() { ! in_sandbox sbatch --test-only --wrap true 2>/dev/null; }
  is_accepted() { in_sandbox sbatch --test-only --wrap true 2>/dev/null; }
  in_sandbox sacctmgr -i modify user "$user" set MaxSubmitJobs=0
  eventually is_refused
  in_sandbox sacctmgr -i modify user "$user" set MaxSubmitJobs=-1
  eventually is_accepted
}

@test "isolated nodes have their own name, network and local folder" {
  is_isolated || skip "needs root and namespaces"
  run -0 sandbox node "$DIR" n2 run sh -c 'hostname; ip -o -4 address show eth0; touch "$1/local/mine"' - "$DIR"
  [[ $output == n2*10.77.0.2/24* ]]
  sandbox node "$DIR" n2 run test -e "$DIR/local/mine"
  sandbox node "$DIR" n3 run test ! -e "$DIR/local/mine"
}

@test "another user's job runs in root's sandbox" {
  is_isolated || skip "needs root and namespaces"
  in_sandbox sacctmgr -i add user nobody account=root
  as_nobody() { in_sandbox setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"; }
  eventually as_nobody sbatch --test-only --wrap true
  run -0 as_nobody srun -N2 --mpi=pmix sh -c 'id -un; ./rank_sum'
  [[ $output == *nobody*"sum of ranks: 1"* ]]
}

@test "a stopped slurmd leaves its jobs running; a killed node takes even those that hid" {
  cat >hide <<'END'
#!/bin/sh
setsid -f env -i /bin/sh -c 'trap "" TERM HUP; echo $$ >hidden.pid; exec /bin/sleep 600'
sleep 600
END
  in_sandbox sbatch -w n4 --no-requeue -o /dev/null hide
  eventually test -s hidden.pid
  sandbox node "$DIR" n4 stop
  is_alive "$(<hidden.pid)"
  sandbox node "$DIR" n4 kill
  run ! is_alive "$(<hidden.pid)"
  in_sandbox srun -w n1 true

  sandbox node "$DIR" n4 start
  in_sandbox srun -w n4 true
}
