# shellcheck shell=bash
# The machine's real GPUs.

# Prints "INDEX UUID" for each GPU that answers and that CUDA_VISIBLE_DEVICES, if it is set, allows.
usable_gpus() {
  local listing index uuid
  listing=$(timeout -k 5 60 nvidia-smi --query-gpu=index,uuid --format=csv,noheader 2>/dev/null) || return 0
  while IFS=', ' read -r index uuid; do
    [[ $index =~ ^[0-9]+$ && $uuid =~ ^GPU-[0-9a-f-]+$ ]] || continue
    case ,${CUDA_VISIBLE_DEVICES-$index}, in
      *",$index,"* | *",$uuid,"*) echo "$index $uuid" ;;
    esac
  done <<<"$listing"
}

# Prints the N of a GPU's /dev/nvidiaN, where the driver has one.
device_minor_of() {
  { timeout -k 5 60 nvidia-smi --query --id="$1" || true; } | sed -n 's/^ *Minor Number *: *\([0-9][0-9]*\)$/\1/p'
}

# Prints why this machine's NVIDIA GPUs cannot all be used, if it has any that cannot.
gpu_trouble() {
  local device found=0 listing
  for device in "${SHAKEDOWN_PCI_DEVICES:-/sys/bus/pci/devices}"/*; do
    [[ $(cat "$device/vendor" "$device/class" 2>/dev/null) != $'0x10de\n0x03'* ]] || ((++found))
  done
  ((found > 0)) || return 0
  listing=$(timeout -k 5 60 nvidia-smi --query-gpu=index,uuid --format=csv,noheader 2>&1) && return
  echo "the PCI bus has $found from NVIDIA, but nvidia-smi fails: ${listing:-no answer}"
}
