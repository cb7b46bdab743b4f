# shellcheck shell=bash
# The cases of scripts/compare-peers for shakedown-hpl-mxp. Each contender has two cores.

ours_solve() {
  mpirun --oversubscribe -n 2 "$BUILD_DIR/bin/shakedown-hpl-mxp" --backend cpu --threads 1 --n "$1" --json </dev/null |
    value_of rate
}

ours_dsgesv() { ours_solve "$1"; }
peer_dsgesv() { "$BUILD_DIR/peers/lapack_dsgesv" "$1" 2; }

ours_sgemm() { ours_solve "$1"; }
peer_sgemm() { "$BUILD_DIR/peers/direct_sgemm" 2048 2 "$seconds"; }

ours_hpl() { ours_solve "$1"; }

# hpcc reads each value from a fixed line of its example. It runs all its other tests first, for about a minute.
peer_hpl() (
  cd "${folders[-1]}" || exit
  sed "6s/^[0-9]*/$1/; 8s/^[0-9]*/192/; 11s/^[0-9]*/1/" /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt
  rm -f hpccoutf.txt
  OPENBLAS_NUM_THREADS=1 mpirun --oversubscribe -n 2 hpcc </dev/null >&2
  sed -n 's/^HPL_Tflops=//p' hpccoutf.txt | jq -e '. * 1e12'
)

compare_hpl_mxp() {
  compare "solve 6000, beside LAPACK dsgesv" GFLOP/s 1e9 dsgesv 6000
  compare "solve 12000, beside sgemm 2048" GFLOP/s 1e9 sgemm 12000
  if ! have hpcc; then
    note "HPL is left out: hpcc is not installed (the Debian and Ubuntu package is hpcc)"
    return
  fi
  folders+=("$(mktemp -d)")
  compare "solve 6000, beside HPL" GFLOP/s 1e9 hpl 6000
}
