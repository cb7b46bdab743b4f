#!/bin/bash
# Loads the named modules (Lmod or Environment Modules) and prints the resulting environment, NUL-separated.
# No `set -eu`: the module systems' own scripts do not survive it.

for init in "${MODULESHOME:-/nonexistent}/init/bash" /etc/profile.d/{z00_lmod,lmod,modules}.sh; do
  # shellcheck source=/dev/null
  type module &>/dev/null || [[ ! -r $init ]] || source "$init" >&2
done
if ! type module &>/dev/null; then
  echo "there is no module command on ${SLURMD_NODENAME:-$HOSTNAME}; set the variables under [site.env] instead" >&2
  exit 1
fi
for name in "$@"; do
  module load "$name" >&2 || exit 1
done
exec env -0
