# shellcheck shell=bash
# For a guest only: a Soft-RoCE fabric, and MPI jobs on it.

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_plm=isolated OMPI_MCA_pml=ob1 \
  OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_mpi_yield_when_idle=1 \
  OMPI_MCA_osc=sm OMPI_MCA_mtl=^ofi,psm,psm2 OMPI_MCA_orte_tmpdir_base=/run HWLOC_PLUGINS_PATH=/nonexistent \
  OMPI_MCA_orte_execute_quiet=1 OMPI_MCA_coll=basic,libnbc,self OPENBLAS_NUM_THREADS=1

# make_fabric NODES RAILS: port nNrR has the device rxe_nNrR, and is cabled to sNrR on bridge R. Soft-RoCE works in
# neither a namespace nor a VRF, so each port has a routing table that sends its packets out, even to a local address.
make_fabric() {
  [[ ${GUEST_BOOT-} ]] || return
  local node rail port other
  modprobe -a crc32_generic rdma_rxe veth bridge
  echo 1 >/proc/sys/net/ipv4/conf/all/accept_local
  echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
  printf '%s\n' "rule add priority 1000 table local" "rule del priority 0" | ip -batch -
  for ((rail = 0; rail < $2; rail++)); do
    echo "link add switch$rail up type bridge"
    for ((node = 1; node <= $1; node++)); do
      port=n${node}r$rail
      printf '%s\n' "link add $port address 02:00:00:00:0$rail:0$node mtu 4200 type veth peer name s${port#n} mtu 4200" \
        "link set s${port#n} master switch$rail up" \
        "link set $port up" "address add 10.88.$rail.$node/24 dev $port" \
        "route add 10.88.$rail.0/24 dev $port table 1$node$rail" \
        "rule add priority 10 iif lo from 10.88.$rail.$node table 1$node$rail"
      # So that a black hole swallows the transfer, and not already the search for a neighbour.
      for ((other = 1; other <= $1; other++)); do
        echo "neighbour add 10.88.$rail.$other lladdr 02:00:00:00:0$rail:0$other dev $port"
      done
    done
  done | ip -batch -
  for ((rail = 0; rail < $2; rail++)); do
    for ((node = 1; node <= $1; node++)); do echo "link add rxe_n${node}r$rail type rxe netdev n${node}r$rail"; done
  done | rdma -b /dev/stdin
}

# on_nodes NODES RAILS ARGUMENT...: becomes shakedown-rails with a rank for each node. $ON_nN are more variables there.
on_nodes() {
  # shellcheck disable=SC2016 # expanded in each rank
  exec mpirun --oversubscribe --bind-to none -n "$1" bash -c '
    node=n$((OMPI_COMM_WORLD_RANK + 1)) more=ON_$node devices=
    for ((rail = 0; rail < $0; rail++)); do devices+=,rxe_${node}r$rail; done
    export SLURMD_NODENAME=$node $ON_ALL ${!more}
    exec "$SHAKEDOWN_BUILD_DIR/bin/shakedown-rails" --devices "${devices#,}" --json "$@"' "${@:2}"
}
