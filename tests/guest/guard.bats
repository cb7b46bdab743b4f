#!/usr/bin/env bats
# The guard on a real kernel, with a stand-in for Slurm. One guest serves all the tests: see guard-scenario.

load ../sandbox/helpers
load ../health/guard/prefix

setup_file() {
  "$BATS_TEST_DIRNAME/run" --check || skip "this machine cannot run a guest"
  ((EUID == 0)) || skip "the guest's root would not trust a spool that another user owns"
  WORK=$(realpath "$(mktemp -d)")
  export WORK
  install_guard "$SOURCE_DIR"
  cat >"$WORK/shakedown.toml" <<END
spool_dir = "$WORK/spool"
nvml_library = "$WORK/no-nvml"
[checks]
interval = "3s"
storage_interfaces = ["eth0"]
[health]
mode = "repair"
poll_interval = 2
slurm_deadline = 60
reboot_command = ["sh", "-c", "echo >>$WORK/reboots; reboot"]
verify_command = ["true"]
END
  "$BATS_TEST_DIRNAME/run" --share "$WORK" --reboots 1 --env "SHAKEDOWN_BUILD_DIR=$SHAKEDOWN_BUILD_DIR" \
    --device pcie-root-port,id=rp,addr=4.0,chassis=1,x-speed=16,x-width=16 --device virtio-rng-pci,bus=rp,aer=on \
    --device nvme,addr=a.0,serial=WORN1,smart_critical_warning=8 \
    --device virtio-net-pci,addr=9.0,romfile= "$BATS_TEST_DIRNAME/guard-scenario" 3>&- ||
    { cat "$WORK"/{watch.out,spool/health/guard.log} && false; }
}

teardown_file() { rm -rf "${WORK-}"; }

at_the_end() { jq -rc "$1" "$WORK/boot2.end"; }

@test "a card that leaves the PCI bus drains the node" {
  [[ $(jq .outage "$WORK/boot1.start") == null ]]
  [[ $(<"$WORK/boot1.removal") == "shakedown: "*eth0* ]]
}

@test "an Xid written to /dev/kmsg counts, and is marked as injected" {
  [[ $(at_the_end '.incidents.list[] | select(.state == "closed" and .fault == "gpu-off-bus") | .injected') == true ]]
}

@test "the node reboots once, stays drained through it, and returns after a verification" {
  [[ $(wc -l <"$WORK/reboots") == 1 && -s $WORK/boot2.reason ]]
  [[ $(at_the_end .boot_id) != $(jq -r .boot_id "$WORK/boot1.start") ]]
  [[ $(at_the_end '[.repairs[] | .step, .progress]') == '["reboot","done"]' ]]
  [[ $(at_the_end '[.journal[-2:][].action]') == '["verify","return"]' && ! -e $WORK/slurm/reason ]]
}

@test "report 11: the new boot's log is read from its start" {
  [[ $(at_the_end '.incidents.list[].symptoms[] | select(.name == "Xid 43") | .part') == "gpu 0000:2a:00" ]]
}

@test "the other steps in the guest pass" {
  for result in "$WORK"/*.status; do
    [[ ! -e $result || $(<"$result") == 0 ]] || { cat "${result%.status}.out" && false; }
  done
}
