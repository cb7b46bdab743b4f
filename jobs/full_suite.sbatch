#!/bin/bash
# Plans the suite, checks that it can run, submits its job arrays and collector, and leaves.
#
#   sbatch [-p PARTITION] [-A ACCOUNT] [-q QOS] [--reservation R] [-w NODES] full_suite.sbatch [OPTIONS]
#
# OPTIONS are those of `shakedown run`: --profile, --out, --time-budget, --dry-run and others (--help lists them).
# Run without sbatch, the script does the same from the login node, which suits --dry-run.
#
#SBATCH --job-name=shakedown
#SBATCH --output=shakedown-%j.out
#SBATCH --no-requeue
set -euo pipefail

script=${BASH_SOURCE[0]}
in_job=()
# Slurm runs a copy from its spool, and only the controller knows the original's path.
if [[ -n ${SLURM_JOB_ID:-} && ${script##*/} == slurm_script ]]; then
  in_job=(--in-job)
  script=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%o) || script=
  # Some releases print the script's arguments after its path.
  while [[ ! -f $script && $script == *' '* ]]; do script=${script% *}; done
fi

candidates=()
[[ -z ${SHAKEDOWN_BUILD_DIR:-} ]] || checkout_build=$SHAKEDOWN_BUILD_DIR
if [[ -f $script ]]; then
  jobs_dir=$(dirname "$(readlink -f "$script")")
  case $jobs_dir in
    */share/shakedown/jobs) candidates+=("$jobs_dir/../../../bin/shakedown") ;;
    *) candidates+=("${checkout_build:-$jobs_dir/../build}/bin/shakedown") ;;
  esac
fi
candidates+=("$(command -v shakedown || true)")

for program in "${candidates[@]}"; do
  [[ ! -x $program ]] || exec "$program" run "${in_job[@]}" "$@"
done
echo "full_suite.sbatch: cannot find the shakedown program from ${SLURMD_NODENAME:-$HOSTNAME}." \
  "Build or install Shakedown in a folder that every node mounts, and submit this script from there." >&2
exit 3
