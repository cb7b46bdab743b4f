#!/usr/bin/env bats
# shakedown scan, xid and metrics. The log lines are made up.

bats_require_minimum_version 1.5.0

setup() {
  cd "$BATS_TEST_TMPDIR" || return
  echo "spool_dir = '$PWD/spool'" >shakedown.toml
  export SHAKEDOWN_CONFIG=$PWD/shakedown.toml
  cat >log <<'END'
n2: [ 10.1] NVRM: Xid (PCI:0000:3b:00): 45, pid=7, name=a"b\c, Ch 00000001
n2: [ 10.2] NVRM: Xid (PCI:0000:3b:00): 62, 0000
n2: [ 10.3] NVRM: Xid (PCI:0000:3b:00): 45, pid=7, name=app, Ch 00000002
n1: [ 11.0] NVRM: Xid (PCI:0000:4c:00): 31, pid=9, name=app, MMU Fault
n3: [ 12.0] pcieport 0000:00:03.1: PCIe Bus Error: severity=Corrected, type=Physical Layer
END
}

shakedown() { "$SHAKEDOWN_BUILD_DIR/bin/shakedown" "$@"; }

@test "scan explains each node, and names the one to drain" {
  run -0 shakedown scan log
  [[ $output == *"Xid 45"*"gpu 0000:3b:00  2 "* ]]
  [[ $output == *"Most serious: Xid 62 on gpu 0000:3b:00"*"reset the GPU"* && $output == *"Debug the program"* ]]
  [[ ${lines[-1]} == "5 events in 5 lines of log. To drain, unless repaired since: n2" ]]
  run -1 shakedown scan --fail-on-fault - <log
  run -0 shakedown scan --fail-on-fault < <(grep -v n2 log)
}

@test "scan --json gives an event a line, whatever bytes a name holds" {
  printf 'NVRM: Xid (PCI:0000:3b:00): 13, pid=1, name=\xff\x1b]0;x\a\n' >>log
  shakedown scan log --json >events
  [[ $(head -n 1 events | jq -c '[.type, .schema, .kind, .code, .pci, .pid, .node, .line]') == \
    '["event",1,"xid",45,"0000:3b:00",7,"n2",1]' ]]
  [[ $(head -n 1 events | jq -r .text) == *'name=a"b\c,'* ]]
  [[ $(jq -sc 'map(.action)' events) == '["record","reset_gpu","record","count","record","count"]' ]]
}

@test "scan agrees with the public samples" {
  local samples=$BATS_TEST_DIRNAME/../../../shared/samples/kernel-lines.jsonl sample
  [[ -e $samples ]] || skip "the samples are not beside the checkout"
  while read -r sample; do
    printf '%b\n' "$sample" | shakedown scan --json
    echo null
  done < <(jq -r '[" " + .text] | @tsv | .[1:]' "$samples") >events
  diff <(jq -c '.expect | map({kind, code, pci, pid})' "$samples") <(jq -cs '
    reduce .[] as $line ([[]];
      if $line == null then . + [[]] else .[-1] |= . + ([$line | {kind, code, pci, pid}] - .) end) | .[:-1][]' events)
}

@test "scan never takes what it could not read for a clean log" {
  run -2 shakedown scan absent
  [[ $output == *"cannot read absent: No such file"* ]]
  run -2 shakedown scan .
  gzip -k log
  run -2 shakedown scan log.gz
  [[ $output == *zcat* ]]
  run -1 shakedown scan --fail-on-fault /dev/null
  [[ $output == *"is empty"* ]]
  run -0 shakedown scan <<<"Dec  9 12:34:44 n1 alice: NVRM: Xid (PCI:0000:3b:00): 79, a joke"
  [[ $output == *"No events"*"passed over"*"line 1"* ]]
}

@test "xid looks a code up in the site's policy" {
  run -0 shakedown xid 79
  [[ $output == "Xid 79: the GPU fell off the bus"*"reboot, fatal"* ]]
  run -0 shakedown xid 20034
  [[ $output == "SXid 20034:"* ]]
  run -0 shakedown xid 154
  [[ $output == *"xid.154.2 "*reboot* ]]
  [[ $(shakedown xid 999 --json | jq -c '[.code, .rule, .action]') == '[999,"xid.unknown","check"]' ]]
  run -2 shakedown xid seventy

  echo "policy = '$PWD/policy.toml'" >>shakedown.toml
  printf '[xid]\n79 = "replace"\n' >policy.toml
  [[ $(shakedown xid 79 --json | jq -c '[.action, .from_site]') == '["replace",true]' ]]
  echo '13 = "explode"' >>policy.toml
  run -2 shakedown xid --policy policy.toml
  [[ $output == *"policy.toml:3:"* ]]
}

@test "metrics prints the guard's file, and tries the notification command" {
  run -3 shakedown metrics
  [[ $output == *"metrics.prom: No such file"* ]]
  run -2 shakedown metrics --listen 9477
  cat >>shakedown.toml <<END
[telemetry]
textfile = "$PWD/guard.prom"
command = ["/bin/sh", "-c", "echo \$SHAKEDOWN_KIND >'$PWD/heard'"]
END
  echo "shakedown_drain_needed 0" >guard.prom
  [[ $(shakedown metrics) == "shakedown_drain_needed 0" ]]
  run -0 shakedown metrics --test-notification
  [[ $output == "command: delivered" && $(<heard) == test ]]
}
