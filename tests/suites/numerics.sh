#!/usr/bin/env bash
# Compares every dtype and reduction with NumPy and ml_dtypes, on every instruction set.
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"
# shellcheck source=tests/reduce/standalone/arm.sh
source tests/reduce/standalone/arm.sh

need_test_packages
configure build -DPLAIT_BUILD_TESTS=ON
build_targets build reduce-driver
build_driver_for_arm
pypi_environment numerics numpy 'ml_dtypes>=0.7'

drivers=("qemu-aarch64 build-neon/reduce-driver serve neon")
sets=$(build/tests/reduce-driver list)
for set in $sets; do drivers+=("build/tests/reduce-driver serve $set"); done
timeout 900 python tests/reduce/standalone/numerics.py "${drivers[@]}"
