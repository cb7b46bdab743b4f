# shellcheck shell=bash
# The environments of the daemons, and of commands that run in the sandbox.

# PMIx would otherwise ask the machine's own munge.
readonly SETTING_FOR_PMIX=PMIX_MCA_psec=native

print_export() { printf 'export %s=%q\n' "$1" "$2"; }

mpi_settings() {
  local interface=lo transports=self,tcp
  # Nodes that share a host name would collide in Open MPI's shared memory.
  if $isolated; then interface=eth0 transports=self,vader,tcp; fi
  print_export OMPI_MCA_pml ob1
  print_export OMPI_MCA_btl "$transports"
  print_export OMPI_MCA_btl_tcp_if_include "$interface"
  print_export OMPI_MCA_oob_tcp_if_include "$interface"
  print_export OMPI_MCA_orte_tmpdir_base "$home/tmp"
  # The nodes claim more CPUs than the machine may have, and all of them are the same CPUs.
  print_export OMPI_MCA_mpi_yield_when_idle 1
  print_export OMPI_MCA_hwloc_base_binding_policy none
  # The same for Open MPI 5's launcher.
  print_export PRTE_MCA_prte_tmpdir_base "$home/tmp"
  print_export PRTE_MCA_hwloc_default_binding_policy none
  echo "export $SETTING_FOR_PMIX"
  # The default fence of Slurm 22.05 does not hold ranks in MPI_Init, which then crashes now and then.
  print_export SLURM_PMIX_FENCE ring
  if is_root; then
    print_export OMPI_ALLOW_RUN_AS_ROOT 1
    print_export OMPI_ALLOW_RUN_AS_ROOT_CONFIRM 1
  fi
}

daemon_environment() {
  printf '%s\0' "PATH=$PATH" ${LD_LIBRARY_PATH:+"LD_LIBRARY_PATH=$LD_LIBRARY_PATH"} "SLURM_CONF=$home/slurm.conf" \
    "MYSQL_UNIX_PORT=$home/private/database.socket" "$SETTING_FOR_PMIX"
}

write_environment() {
  {
    print_export SLURM_CONF "$home/slurm.conf"
    # shellcheck disable=SC2016 # expanded when the file is read
    printf 'export PATH=%q:$PATH\nexport SHAKEDOWN_PROFILE=${SHAKEDOWN_PROFILE:-smoke}\n' "$build_dir/bin$slurm_bin"
    mpi_settings
    if [[ $gpu_mode == real ]]; then
      # The machine's RDMA devices are outside the nodes' networks.
      print_export NCCL_IB_DISABLE 1
      print_export NCCL_NET Socket
      print_export NCCL_SOCKET_IFNAME "$($isolated && echo eth0 || echo lo)"
    elif [[ $gpu_mode == simulated ]]; then
      print_export SHAKEDOWN_SIMULATED_GPUS "$SIMULATED_GPUS_PER_NODE"
      print_export SHAKEDOWN_CUDA_BACKEND "$build_dir/standins/backend-cuda-simulated.so"
      print_export SHAKEDOWN_NVML_LIBRARY "$build_dir/standins/libnvidia-ml.so.1"
    fi
  } >"$dir/environment"
}

# Drops what belongs to another cluster: the job that we may be running in, and the site's defaults for its commands.
forget_other_cluster() {
  unset "${!SLURM_@}" "${!SLURMD_@}" "${!SBATCH_@}" "${!SALLOC_@}" "${!SRUN_@}" "${!SACCT_@}" "${!SCANCEL_@}" \
    "${!SCONTROL_@}" "${!SINFO_@}" "${!SQUEUE_@}" "${!PMI_@}" "${!PMIX_@}" CUDA_VISIBLE_DEVICES SHAKEDOWN_CONFIG
}

load_environment() {
  [[ ${SLURM_CONF-} == "$home"/*slurm.conf ]] || forget_other_cluster
  # shellcheck source=/dev/null
  source "$dir/environment"
}

# Runs one of Slurm's commands for the script's own use.
slurm_client() { (load_environment && on_host head "$@"); }
