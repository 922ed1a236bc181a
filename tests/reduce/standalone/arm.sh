# shellcheck shell=bash
# Cross-compiles the driver for 64-bit Arm as build-neon/reduce-driver. It takes only the sources that
# need nothing but the C library. Source it after scripts/common.sh.
build_driver_for_arm() {
  need_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross libdlpack-dev qemu-user
  mkdir -p build-neon
  aarch64-linux-gnu-gcc -std=gnu11 -D_GNU_SOURCE -O3 -ffp-contract=off -Wall -Wextra -Werror \
    -static -Iinclude -Isrc -Itests -o build-neon/reduce-driver \
    src/base/{copy,copy_mode,error,isa}.c src/tensor/*.c src/reduce/{builtin,custom,kernels,reduction}.c \
    src/reduce/kernels/{scalar,neon}.c tests/reduce/{agreement,reducers,standalone/driver}.c
}
