# shellcheck shell=bash
# Debian's packages, unpacked in a folder of their own. Source it after python-env.sh.

# unpack_from_debian RELEASE MMDEBSTRAP_OPTION...
# Nothing of the packages is run, so this needs no root rights, and any architecture will do.
unpack_from_debian() {
  need_packages mmdebstrap debian-archive-keyring &&
    rm -rf "${environment:?}" &&
    mmdebstrap --quiet --variant=extract --mode=chrootless --skip=check/chrootless "${@:2}" \
      "$1" "$environment"
}

# debian_root NAME RELEASE MMDEBSTRAP_OPTION...
# Leaves the folder in $root. Its programs do not come on PATH.
debian_root() {
  local PATH=$PATH environment
  use_environment unpack_from_debian "$@"
  # shellcheck disable=SC2034 # for the caller
  root=$environment
}
