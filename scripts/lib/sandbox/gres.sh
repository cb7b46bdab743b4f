# shellcheck shell=bash
# Gives the nodes their GPUs: stand-ins, or shares of the machine's own.
#
# DIR/nodes/NODE/gpus has a line for each GPU of the node, in Slurm's order: the name of its device file and, for a
# real one, its UUID.

readonly SIMULATED_GPUS_PER_NODE=8

# The plugin knows a card by the name of its device file, and Slurm numbers the cards in the order of those names.
real_gpu_lines() {
  local index uuid minor
  usable_gpus | while read -r index uuid; do
    minor=$(device_minor_of "$uuid")
    echo "nvidia${minor:-$index} $uuid"
  done | sort --version-sort
}

# Neighbours stay together, and the first nodes get any that are left over.
divide_real_gpus() {
  local node share nodes_left=${#NODES[@]}
  local -a gpus
  mapfile -t gpus < <(real_gpu_lines)
  for node in "${NODES[@]}"; do
    share=$(((${#gpus[@]} + nodes_left - 1) / nodes_left))
    ((share == 0)) || printf '%s\n' "${gpus[@]:0:share}" >"$dir/nodes/$node/gpus"
    gpus=("${gpus[@]:share}")
    nodes_left=$((nodes_left - 1))
  done
}

assign_gpus() {
  local node count=0
  [[ $gpu_mode != simulated ]] || count=$SIMULATED_GPUS_PER_NODE
  for node in "${NODES[@]}"; do seq -f gpu%g 0 $((count - 1)) >"$dir/nodes/$node/gpus"; done
  [[ $gpu_mode != real ]] || divide_real_gpus
}

gpu_count() { wc -l <"$dir/nodes/$1/gpus"; }

write_gres_conf() {
  local node file
  assign_gpus
  for node in "${NODES[@]}"; do
    mkdir "$dir/nodes/$node/dev"
    # Slurm only needs the files to exist, since no cgroup confines a job to them.
    while read -r file _; do
      ln -s /dev/null "$dir/nodes/$node/dev/$file"
      echo "NodeName=$node Name=gpu File=$home/nodes/$node/dev/$file Flags=nvidia_gpu_env"
    done <"$dir/nodes/$node/gpus"
  done >"$dir/gres.conf"
}
