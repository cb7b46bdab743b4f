# shellcheck shell=bash
# Unpacks what tests/guest/run needs into .deps/guest: QEMU, and a kernel with its modules. None of it is installed, so
# the machine's boot loader and services stay as they are.

readonly GUEST_DIR=$DEPS_DIR/guest
readonly GUEST_PACKAGES=(qemu-system-x86 qemu-system-common qemu-system-data seabios busybox-static kmod)

# Prints the packages of the distribution's current kernel. Ubuntu keeps the modules apart from the image.
guest_kernel_packages() {
  local meta image
  for meta in linux-image-amd64 linux-image-generic; do
    image=$(LC_ALL=C apt-cache "${private_apt_options[@]}" depends "$meta" 2>/dev/null |
      sed -n 's/^ *Depends: \(linux-image-[0-9].*\)/\1/p' | head -n 1) || true
    [[ $image ]] || continue
    echo "$image"
    [[ $meta == *-amd64 ]] || printf '%s\n' "${image/image/modules}" "${image/image/modules-extra}"
    return
  done
  return 1
}

# Puts the image and the modules in the same places for every distribution, and lists what each module needs.
arrange_guest_kernel() {
  local folder=$1 modules
  modules=$(find "$folder"/{usr/,}lib/modules -mindepth 1 -maxdepth 1 -type d 2>/dev/null | head -n 1) || true
  [[ $modules ]] || return
  mkdir -p "$folder/kernel/lib/modules"
  mv "$folder"/boot/vmlinuz-* "$folder/kernel/image" || return
  rm -rf "$modules"/kernel/{sound,drivers/{gpu,media,net/{ethernet,wireless},staging}}
  mv "$modules" "$folder/kernel/lib/modules/"
  "$folder/usr/bin/depmod" --basedir "$folder/kernel" "${modules##*/}"
}

provide_guest() {
  [[ $HOSTTYPE == x86_64 ]] && have apt-cache || return 0
  [[ $(cat "$GUEST_DIR/packages" 2>/dev/null) != "${GUEST_PACKAGES[*]}" ]] || return 0
  local folder=$scratch_dir/guest program
  local -a kernel
  # Old package lists name a kernel that the archive no longer has.
  refresh_private_lists
  mapfile -t kernel < <(guest_kernel_packages)
  ((${#kernel[@]})) || cannot_run "apt knows no kernel for the tests' guest"

  note "unpacking into .deps/, without installing: ${GUEST_PACKAGES[*]} ${kernel[*]}"
  extract_packages "$folder" "${GUEST_PACKAGES[@]}" "${kernel[@]}" patchelf ||
    cannot_run "could not download the tests' guest"
  for program in busybox kmod; do
    [[ -e $folder/usr/bin/$program ]] || mv "$folder/bin/$program" "$folder/usr/bin/"
  done
  for program in depmod modprobe; do ln -sf kmod "$folder/usr/bin/$program"; done
  relocate_programs "$folder" || cannot_run "could not adapt the unpacked programs to their folder"
  arrange_guest_kernel "$folder" || cannot_run "could not prepare the guest's kernel from ${kernel[*]}"
  echo "${GUEST_PACKAGES[*]}" >"$folder/packages"
  [[ ! -e $GUEST_DIR ]] || mv "$GUEST_DIR" "$scratch_dir/replaced-guest"
  mv "$folder" "$GUEST_DIR"
}
