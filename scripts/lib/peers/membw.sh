# shellcheck shell=bash
# The cases of scripts/compare-peers for shakedown-membw. Each takes our test, STREAM's, and the number of threads.

# STREAM counts a copy's bytes twice, and we count them once.
ours_memory() {
  local times=1
  if [[ $1 == copy ]]; then times=2; fi
  "$BUILD_DIR/bin/shakedown-membw" --backend cpu --test "$1" --threads "$3" --loops 1 --samples 9 --json |
    value_of bandwidth | jq -e ". * $times"
}

peer_memory() { OMP_NUM_THREADS=$3 OMP_PROC_BIND=true "$stream" | awk -v row="$2:" '$1 == row { print $2 }' | jq -e '. * 1e6'; }

compare_membw() {
  if [[ ! $stream ]]; then
    note "membw is left out: give --stream PROGRAM, a build of STREAM"
    return
  fi
  have "$stream" || bad_usage "--stream: $stream is not a program"
  compare "copy, 1 thread, beside STREAM Copy" GB/s 1e9 memory copy Copy 1
  compare "copy, 2 threads, beside STREAM Copy" GB/s 1e9 memory copy Copy 2
  compare "gemv, 2 threads, beside STREAM Triad" GB/s 1e9 memory gemv Triad 2
}
