# shellcheck shell=bash
# Runs long commands so that a signal ends them, and the script, at once.

current_child=

# Bash holds back its traps until a foreground command ends, but not during `wait`. The session of its own lets
# stop_child reach the command's descendants too.
interruptibly() {
  local status=0
  setsid env --default-signal "$@" &
  current_child=$!
  wait "$current_child" || status=$?
  current_child=
  return "$status"
}

stop_child() {
  [[ $current_child ]] || return 0
  local deadline_s=$((SECONDS + 20))
  kill -TERM -- "-$current_child" 2>/dev/null || kill -TERM "$current_child" 2>/dev/null || return 0
  while kill -0 -- "-$current_child" 2>/dev/null && ((SECONDS < deadline_s)); do sleep 0.1; done
  kill -KILL -- "-$current_child" 2>/dev/null || true
}
