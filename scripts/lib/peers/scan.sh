# shellcheck shell=bash
# `shakedown scan --json` beside `grep -E`, on made-up logs of 2 million lines. Both write to a pipe.

# grep finds only the NVIDIA driver's lines with the first, and every kind that scan knows with the second.
readonly NVIDIA_PREFIXES='NVRM: Xid|: SXid|fallen off the bus|RmInitAdapter'
readonly ALL_PREFIXES="$NVIDIA_PREFIXES|amdgpu |mlx5_core |AER: |PCIe Bus Error|nvme nvme|EDAC |Hardware Error|\
Memory failure|soft lockup|hard LOCKUP|LustreError|nfs: server|EXT4-fs error|XFS "

# make_log FILE N: syslog, in which every Nth line is an Xid.
make_log() {
  awk -v every="$2" 'BEGIN {
    said[0] = "systemd[1]: Started session-%d.scope - Session of User research."
    said[1] = "kernel: [%d.104233] audit: type=1400 apparmor=\"STATUS\" operation=\"profile_load\" name=\"man\""
    said[2] = "slurmstepd[%d]: task/cgroup: _memcg_initialize: job: alloc=2048000MB mem.limit=2048000MB"
    said[3] = "kernel: [%d.550912] docker0: port 2(veth81c3a7f) entered forwarding state"
    said[4] = "sshd[%d]: Accepted publickey for research from 192.0.2.17 port 51234 ssh2"
    xid = "kernel: [%d.220871] NVRM: Xid (PCI:0000:3b:00): 45, pid=81234, name=python3, Ch 00000008"
    for (line = 1; line <= 2000000; line++)
      printf "Mar  3 04:%02d:%02d gpu017 " (line % every ? said[line % 5] : xid) "\n", line / 60 % 60, line % 60, line
  }' >"$1"
}

# bytes_per_second FILE COMMAND...
bytes_per_second() {
  local file=$1 start=${EPOCHREALTIME//[.,]/}
  "${@:2}" "$file" | cat >/dev/null
  echo $(($(stat -c %s "$file") * 1000000 / (${EPOCHREALTIME//[.,]/} - start)))
}

ours_scan() { bytes_per_second "$1" "$BUILD_DIR/bin/shakedown" scan "${@:3}"; }

peer_scan() { LC_ALL=C bytes_per_second "$1" grep -E "$2"; }

compare_scan() {
  folders+=("$(mktemp -d -p /dev/shm)")
  local log=${folders[-1]}/log
  make_log "$log" 1000
  compare "scan, 1 Xid in 1000 lines, all prefixes" GB/s 1e9 scan "$log" "$ALL_PREFIXES" --json
  compare "scan, 1 Xid in 1000 lines, NVIDIA's prefixes" GB/s 1e9 scan "$log" "$NVIDIA_PREFIXES" --json
  make_log "$log" 1
  compare "scan, only Xids, all prefixes" GB/s 1e9 scan "$log" "$ALL_PREFIXES" --json
  compare "scan, only Xids, all prefixes, as a summary" GB/s 1e9 scan "$log" "$ALL_PREFIXES"
}
