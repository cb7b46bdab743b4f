# shellcheck shell=bash
# Gives the nodes their GPUs: stand-ins, or shares of the machine's own.
#
# DIR/nodes/NODE/gpus has a line for each GPU of the node: the name by which CUDA knows it.

readonly SIMULATED_GPUS_PER_NODE=8

# Prints "NODE NAME" for each GPU. Neighbours stay together, and the first nodes get any that are left over.
gpu_assignments() {
  local node position index uuid
  local -a gpus
  case $gpu_mode in
    simulated)
      for node in "${NODES[@]}"; do seq -f "$node %g" 0 $((SIMULATED_GPUS_PER_NODE - 1)); done
      ;;
    real)
      mapfile -t gpus < <(usable_gpus)
      for position in "${!NODES[@]}"; do
        local share=$(((${#gpus[@]} + ${#NODES[@]} - position - 1) / (${#NODES[@]} - position)))
        for index in "${gpus[@]:0:share}"; do
          read -r _ uuid <<<"$index"
          echo "${NODES[position]} $uuid"
        done
        gpus=("${gpus[@]:share}")
      done
      ;;
  esac
}

gpu_count() { wc -l <"$dir/nodes/$1/gpus"; }

write_gres_conf() {
  local assignments node count index
  assignments=$(gpu_assignments)
  for node in "${NODES[@]}"; do
    sed -n "s/^$node //p" <<<"$assignments" >"$dir/nodes/$node/gpus"
    count=$(gpu_count "$node")
    mkdir "$dir/nodes/$node/dev"
    # Slurm only needs the files to exist, since no cgroup confines a job to them.
    for ((index = 0; index < count; index++)); do
      ln -s /dev/null "$dir/nodes/$node/dev/gpu$index"
      echo "NodeName=$node Name=gpu File=$home/nodes/$node/dev/gpu$index Flags=nvidia_gpu_env"
    done
  done >"$dir/gres.conf"
}
