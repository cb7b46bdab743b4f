# shellcheck shell=bash
# Unpacks Prometheus and promtool into .deps/prometheus, for the tests of the metrics. Installing would start a service.

provide_prometheus() {
  local target=$DEPS_DIR/prometheus folder=$scratch_dir/prometheus
  [[ ! -d $target ]] || return 0
  note "unpacking into .deps/, without installing: prometheus"
  extract_packages "$folder" prometheus || cannot_run "could not download prometheus"
  # Newer releases package it apart.
  [[ -x $folder/usr/bin/promtool ]] || extract_packages "$folder" promtool || cannot_run "could not download promtool"
  mv "$folder/usr/bin" "$target"
}
