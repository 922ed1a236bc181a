# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Installs those of the named Debian packages that are missing, and says so.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. Make sure that you have the equivalents of: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# shellcheck disable=SC2120 # further packages are optional
need_build_packages() {
  need_packages gcc libc6-dev make cmake pkg-config libuv1-dev libdlpack-dev libssl-dev \
    libhwloc-dev libpmix-dev libhiredis-dev zlib1g-dev "$@"
}

# A minimal system has no /etc/hosts, and so no localhost, until netbase writes it.
# shellcheck disable=SC2120
need_test_packages() {
  need_build_packages libcriterion-dev openmpi-bin libopenmpi-dev redis-server iproute2 nftables \
    libcjson-dev netbase dataset-fashion-mnist "$@"
}

fail() {
  echo "$0: $*" >&2
  exit 1
}

# configure FOLDER [CMAKE OPTION...]
configure() { cmake -S . -B "$1" --log-level=WARNING "${@:2}" >/dev/null; }

# build_targets FOLDER TARGET...
build_targets() { cmake --build "$1" --parallel "$(nproc)" --target "${@:2}" >/dev/null; }

# build FOLDER [CMAKE OPTION...]
build() { configure "$@" && build_targets "$1" all; }

# build_and_test FOLDER [CMAKE OPTION...]
# If $ONLY is set, it picks the folders of tests by a regular expression.
build_and_test() {
  echo "Building in $1/"
  build "$@" -DPLAIT_BUILD_TESTS=ON
  (cd "$1" && ctest --output-on-failure --no-tests=error --timeout 900 ${ONLY:+-R "$ONLY"})
}
