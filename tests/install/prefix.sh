# shellcheck shell=bash
# An installed plait for the suites that use one. Source it after common.sh.

# By gcc and with debugging information, as the ABI's baseline was.
build_for_install() {
  need_build_packages
  CC=gcc build build-install -DCMAKE_BUILD_TYPE=Debug -DPLAIT_BUILD_EXAMPLES=OFF >/dev/null
}

# Leaves a temporary folder in $scratch, and an install in $prefix. The prefix is moved afterwards,
# since nothing in it may depend on where it is.
install_in_scratch() {
  build_for_install
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  prefix=$scratch/prefix
  cmake --install build-install --prefix "$scratch/elsewhere" >/dev/null
  mv "$scratch/elsewhere" "$prefix"
  libraries=$(dirname "$(find "$prefix" -name libplait.so)")
  export PKG_CONFIG_PATH=$libraries/pkgconfig PATH=$prefix/bin:$PATH
}

# expect_from_ranks COUNT TEXT COMMAND...
# Each rank must succeed, and print a line that ends in TEXT.
expect_from_ranks() {
  local count=$1 text=$2 output
  shift 2
  output=$(timeout 120 plait-run -n "$count" "$@") || fail "$* failed: $output"
  [[ $(grep -c -- "$text\$" <<<"$output") == "$count" ]] ||
    fail "$* printed '$output', and not '$text' on each of $count ranks"
}
