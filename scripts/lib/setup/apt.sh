# shellcheck shell=bash
# Installs libraries and tools with apt. Packages that hold a service never come this way: see unpack.sh.

readonly APT_WAIT_S=600

# Prints those of the given packages that are not installed.
missing_packages() {
  local installed package
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null) || true
  for package; do
    grep -qxF "installed $package" <<<"$installed" || echo "$package"
  done
}

# Prints the packages that `apt-get ARGUMENTS` would install or upgrade.
planned_packages() {
  LC_ALL=C apt-get --simulate --no-install-recommends "$@" | sed -n 's/^Inst \([^ :]*\).*/\1/p'
}

can_become_root() {
  is_root && return
  have sudo || return
  sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }
}

apt_as_root() {
  # Ubuntu's needrestart would restart services after any installation.
  local command=(env LC_ALL=C DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
    apt-get -qq -o "DPkg::Lock::Timeout=$APT_WAIT_S" -o Dpkg::Use-Pty=0 "$@")
  is_root || command=(sudo "${command[@]}")

  # apt waits only for dpkg's lock, not for those on its lists and downloads.
  local output deadline_s=$((SECONDS + APT_WAIT_S))
  until output=$("${command[@]}" 2>&1 </dev/null); do
    if [[ $output != *"Could not get lock"* ]] || ((SECONDS > deadline_s)); then
      tail -n 20 <<<"$output" >&2
      return 1
    fi
    note "waiting for another package manager to finish"
    sleep 3
  done
}

# Succeeds when installing the packages would leave Slurm, munge and the database as they are.
spares_services() {
  local planned touched
  planned=$(planned_packages install "$@") ||
    cannot_run "apt cannot install $*. On Ubuntu, check that the universe component is enabled."
  touched=$(grep -E '^(slurm|munge$|(mariadb|mysql)-server)' <<<"$planned") || return 0
  note "installing $* would also install or upgrade ${touched//$'\n'/ }"
  return 1
}

# A new package may need a newer release of one that is installed.
note_upgrades() {
  local upgraded
  upgraded=$(LC_ALL=C apt-get --simulate --no-install-recommends install "$@" | sed -n 's/^Inst \([^ :]*\)[^ ]* \[.*/\1/p')
  [[ -z $upgraded ]] || note "that also upgrades ${upgraded//$'\n'/ }"
}

install_packages() {
  local -a missing
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0

  can_become_root || cannot_run "packages are missing, and installing them needs root. Ask an administrator to run:
  apt-get update && apt-get install --no-install-recommends ${missing[*]}"
  note "installing ${missing[*]}"
  apt_as_root update || note "apt-get update failed; trying the package lists that are here"
  spares_services "${missing[@]}" || cannot_run "nothing was installed; install them yourself, then try again"
  note_upgrades "${missing[@]}"
  apt_as_root install -y --no-install-recommends --no-upgrade --no-remove "${missing[@]}" ||
    cannot_run "could not install ${missing[*]}"
}
