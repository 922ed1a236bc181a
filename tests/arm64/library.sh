# shellcheck shell=bash
# The C tests, cross-compiled for ARM64 in build-arm64/. Source it after scripts/suite.sh.
# shellcheck source=tests/arm64/emulation.sh
source tests/arm64/emulation.sh

test_library_on_arm64() {
  need_test_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross
  make_arm64_root arm64-tests \
    libc6-dev,libuv1-dev,libdlpack-dev,libssl-dev,libhwloc-dev,libpmix-dev,libhiredis-dev,libcriterion-dev,libcjson-dev,zlib1g-dev
  local libraries=$root/usr/lib/aarch64-linux-gnu
  PKG_CONFIG_SYSROOT_DIR=$root PKG_CONFIG_LIBDIR=$libraries/pkgconfig CC=aarch64-linux-gnu-gcc \
    build build-arm64 -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_SYSROOT="$root" -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER \
    -DPLAIT_BUILD_TESTS=ON -DPLAIT_WERROR=ON -DPLAIT_WITH_MPI=OFF
  # That case compares what the host's shell and an emulated program read in /proc/cpuinfo.
  CRITERION_TEST_PATTERN='!(bench/names_the_processor)' PLAIT_TEST_SLOWNESS=10 "${on_arm64[@]}" \
    ctest --test-dir build-arm64 --output-on-failure --no-tests=error ${ONLY:+-R "$ONLY"}
}
