# shellcheck shell=bash disable=SC2034
# What every script needs: the checkout's folders, messages and exit statuses.

SOURCE_DIR=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
BUILD_DIR=$(realpath -m -- "${SHAKEDOWN_BUILD_DIR:-$SOURCE_DIR/build}")
DEPS_DIR=$SOURCE_DIR/.deps
UNPACKED_DIR=$DEPS_DIR/root
readonly SOURCE_DIR BUILD_DIR DEPS_DIR UNPACKED_DIR

# An ordinary user's PATH often lacks the folders that hold daemons and `ip`.
PATH=$PATH:${SHAKEDOWN_SBIN_PATH:-/usr/local/sbin:/usr/sbin:/sbin}

note() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

bad_usage() {
  note "$*"
  exit 2
}

cannot_run() {
  note "$*"
  exit 3
}

# Prints the comment at the top of the running script.
print_help() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

have() { type -P -- "$1" >/dev/null; }

is_root() { ((EUID == 0)); }

# Makes a signal end the script through its EXIT trap, with the usual status.
exit_on_signals() {
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 141' PIPE
  trap 'exit 143' TERM
}

# Keeps a second Ctrl-C from cutting a clean-up short.
ignore_signals() { trap '' HUP INT PIPE TERM; }
