# shellcheck shell=bash
# Debian 12's packages, unpacked in a folder of their own. Source it after python-env.sh.

# Nothing of the packages is run, so this needs no root rights, and any architecture will do.
unpack_from_debian() {
  need_packages mmdebstrap debian-archive-keyring &&
    rm -rf "${environment:?}" &&
    mmdebstrap --quiet --variant=extract --mode=chrootless --skip=check/chrootless "$@" \
      bookworm "$environment"
}

# debian_root NAME MMDEBSTRAP_OPTION...
# Leaves the folder in $root. Its programs do not come on PATH.
debian_root() {
  local PATH=$PATH environment
  use_environment unpack_from_debian "$@"
  # shellcheck disable=SC2034 # for the caller
  root=$environment
}
