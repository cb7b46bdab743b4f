# shellcheck shell=bash
# The collectives beside the Intel MPI Benchmarks, on two ranks. One launch measures all seven operations at one size.

# ours_times LOG2_BYTES ITERATIONS: "NAME SECONDS" for each operation. MPI's broadcast is in place, and the rest are not.
ours_times() {
  mpirun --oversubscribe -n 2 "$BUILD_DIR/bin/shakedown-collectives" --backend cpu --collective all \
    -b $((1 << $1)) -e $((1 << $1)) -n "$2" --repeats 3 --json </dev/null |
    jq -r 'select(.metric == "time" and .status == "pass")
      | select((.params.placement == "in_place") == (.params.collective == "broadcast"))
      | "\(.params.collective) \(.value)"'
}

# imb_times PROGRAM LOG2_BYTES ITERATIONS: the same. Its size is that of a rank's chunk, where there are chunks, and
# without `-sync off` it would put a barrier after each operation.
imb_times() {
  local program=$1 power=$2 iterations=$((3 * $3)) names
  for names in "Allreduce Bcast Reduce Sendrecv" "Allgather Reduce_scatter_block Alltoall"; do
    # shellcheck disable=SC2086 # The names are separate arguments.
    mpirun --oversubscribe -n 2 "$program" -npmin 2 -msglog "$power:$power" -sync off -iter "$iterations,100000" \
      -iter_policy off $names </dev/null
    power=$((power - 1))
  done | LC_ALL=C awk '
    BEGIN {
      ours["Allreduce"] = "all_reduce"; ours["Allgather"] = "all_gather"; ours["Alltoall"] = "alltoall"
      ours["Reduce_scatter_block"] = "reduce_scatter"; ours["Bcast"] = "broadcast"; ours["Reduce"] = "reduce"
      ours["Sendrecv"] = "sendrecv"
    }
    $2 == "Benchmarking" { name = ours[$3] }
    $1 ~ /^[1-9][0-9]*$/ { print name, $5 * 1e-6 }'
}

# compare_with_imb PROGRAM TITLE LOG2_BYTES ITERATIONS: as `compare` does, for seven cases at once.
compare_with_imb() {
  local program=$1 title=$2 run name figures
  shift 2
  for ((run = 0; run < runs; run++)); do
    if ((run % 2)); then imb_times "$program" "$@" | sed "s/^/peer $run /"; fi
    ours_times "$@" | sed "s/^/ours $run /"
    if ! ((run % 2)); then imb_times "$program" "$@" | sed "s/^/peer $run /"; fi
  done >"${folders[-1]}/times"
  jq -Rrs '
    def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;
    split("\n") | map(split(" ") | select(length == 4)) | group_by(.[2])[]
    | .[0][2] as $name | group_by(.[1]) | map(sort | map(.[3] | tonumber))
    | map(.[1] / .[0]) as $ratios
    | [$name, (map(.[0]), map(.[1]) | median * 1e6), ($ratios | median, min, max)] | @tsv' "${folders[-1]}/times" |
    while read -r name figures; do
      # shellcheck disable=SC2086 # The figures are separate arguments.
      LC_ALL=C printf '%-48s %-8s %9.4g %9.4g %7.3f  %.3f-%.3f\n' "$name $title, 2 ranks, IMB" us $figures
    done
}

compare_imb() {
  folders+=("$(mktemp -d)")
  compare_with_imb "$imb" "32 B" 5 20000
  compare_with_imb "$imb" "64 KiB" 16 300
  compare_with_imb "$imb" "1 MiB" 20 30
  compare_with_imb "$imb" "16 MiB" 24 3
}
