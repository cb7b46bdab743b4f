#!/bin/bash
# Follows the guest's real /dev/kmsg through injections, restarts and overruns. It leaves no Xid in the ring.
set -euo pipefail
[[ ${GUEST_SHARE-} && -d /run/guest ]] || { echo "this writes to the kernel log, so it runs only in the guest" && exit 3; }

xid() { echo "NVRM: Xid (PCI:0000:3b:00): $1, pid=1, name=drill, Ch 00000008" >/dev/kmsg; }

overrun() {
  local line
  for ((line = 0; line < 400; line++)); do printf '%900s\n' filler >/dev/kmsg; done
}

if (($#)); then
  overrun
  xid "$1"
  exit
fi

follow() { "$SHAKEDOWN_BUILD_DIR/standins/follow_kmsg" "$GUEST_SHARE/kernel-log.position" "$@"; }

# expect WHAT EXPECTED ACTUAL
expect() {
  [[ ${3//$'\n'/, } == "$2" ]] || { echo "$1: expected '$2', and got '${3//$'\n'/, }'" && exit 1; }
  echo "ok: $1"
}

xid 8
echo "nvme nvme0: controller is down; will reset: CSTS=0x3" >/dev/kmsg
expect "what was logged before the first start" "xid 8 injected, nvme 0 injected" "$(follow)"

# The kernel opens this message with the writer's name. A 4 drops no cache.
(printf 'NVRM: Xid (0): ' >/proc/self/comm && echo 4 >/proc/sys/vm/drop_caches)
xid 11
expect "a restart repeats nothing, and a process's name is no event" "xid 11 injected" "$(follow)"
expect "scan reads the device to its end" 2 \
  "$("$SHAKEDOWN_BUILD_DIR/bin/shakedown" scan /dev/kmsg --json | grep -c '"kind":"xid".*"injected":true')"

expect "an overrun while the log is open" "gap, xid 25 injected" "$(follow "$0" 25)"
xid 32
overrun
expect "an overrun between two runs" gap "$(follow)"
