# shellcheck shell=bash
# An installed plait for the suites that use one. Source it after scripts/suite.sh.

# By gcc and with debugging information, as the ABI's baseline was.
build_for_install() {
  need_build_packages libopenmpi-dev openmpi-bin
  CC=gcc build build-install -DCMAKE_BUILD_TYPE=Debug -DPLAIT_BUILD_EXAMPLES=OFF
}

# Leaves an install in $prefix. It is moved there, since nothing in it may depend on where it is.
install_in_scratch() {
  build_for_install
  prefix=${scratch:?}/prefix
  cmake --install build-install --prefix "$scratch/elsewhere" >/dev/null
  mv "$scratch/elsewhere" "$prefix"
  libraries=$(dirname "$(find "$prefix" -name libplait.so)")
  export PKG_CONFIG_PATH=$libraries/pkgconfig PATH=$prefix/bin:$PATH
}
