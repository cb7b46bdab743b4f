#!/bin/bash
# The health checks on a real kernel: verbs on Soft-RoCE, an NVMe drive that has made itself read-only, a link that goes
# down, and a card that leaves the PCI bus. It leaves the guest as it found it.
set -euo pipefail
export SHAKEDOWN_CONFIG=/run/checks.toml
printf '%s\n' 'spool_dir = "/run/checks-spool"' 'nvml_library = "/no-nvml"' '[checks]' 'deadline = "2m"' \
  'rdma_ports = ["rxe0"]' >"$SHAKEDOWN_CONFIG"
readonly CARD=0000:00:09.0

check() {
  found=$(shakedown check) || true
  echo "$found"
}

# expect STATUS CHECK PATTERN
expect() {
  local pattern="(^|"$'\n'")$1 +$2 +$3"
  [[ $found =~ $pattern ]] || { echo "expected: $*" && exit 1; }
}

modprobe -a virtio_net crc32_generic rdma_rxe nvme
ip link set eth0 up
rdma link add rxe0 type rxe netdev eth0
until [[ $(</sys/class/nvme/nvme0/state) == live && $(</sys/class/infiniband/rxe0/ports/1/state) == *ACTIVE ]]; do
  ((SECONDS < 200))
  sleep 0.2
done
shakedown inventory --accept

check
expect pass port-active-verbs-hang 'nic rxe0:1'
expect pass rail-link-down 'nic rxe0:1'
expect pass nic-missing-after-reboot "nic $CARD"
expect fail nvme-worn 'drive [0-9a-f:.]+ +nvme0 \(serial WORN1\) has made itself read-only'

ip link set eth0 down
check
expect fail rail-link-down 'nic rxe0:1 +the port is DOWN'

rdma link delete rxe0
echo 1 >"/sys/bus/pci/devices/$CARD/remove"
check
expect fail nic-missing-after-reboot "nic $CARD +the card of eth0 is gone from the PCI bus"
expect fail rail-link-down 'nic rxe0:1 +the port is gone'

modprobe -r nvme
echo 1 >/sys/bus/pci/rescan
