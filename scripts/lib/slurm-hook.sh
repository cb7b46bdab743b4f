# shellcheck shell=sh
# The body of scripts/prolog, epilog and healthcheck. A healthy prolog has 10 ms, so this starts as little as it can.

PATH=${PATH:-/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin}
readonly REFUSED=75 DEADLINE_S=25

# Slurm gives the health check no SLURM_CONF.
find_config() {
  config=${SHAKEDOWN_CONFIG-}
  slurm_conf=${SLURM_CONF:-/etc/slurm/slurm.conf}
  [ -n "$config" ] || [ ! -e "${slurm_conf%/*}/shakedown.toml" ] || config=${slurm_conf%/*}/shakedown.toml
  config=${config:-/etc/shakedown/shakedown.toml}
}

# run_guard SCRIPTS_FOLDER ARGUMENT...: fails only when the guard refuses the job. A program that is missing, crashes or
# hangs must not hold a job or drain a node.
run_guard() {
  # Installed, the scripts are in PREFIX/share/shakedown/scripts.
  hook=$1/../../../bin/shakedown-hook
  [ ! -e "$1/../CMakeLists.txt" ] || hook=${SHAKEDOWN_BUILD_DIR:-$1/../build}/bin/shakedown-hook
  shift
  find_config
  # With KILL, timeout does not wait for a process that is stuck in the kernel.
  timeout -s KILL "$DEADLINE_S" "$hook" "$@" --config "$config" </dev/null
  [ $? -ne "$REFUSED" ]
}

# run_chain NAME: runs the site's own programs for that hook, and passes on the first failure.
run_chain() {
  for program in "${config%/*}/shakedown.d/$1"/*; do
    case $program in *~ | *.rpm* | *.dpkg-*) continue ;; esac
    if [ -f "$program" ] && [ -x "$program" ]; then "$program" || return; fi
  done
}
