#!/usr/bin/env bash
# Compares the NEON kernels with the scalar ones, under qemu-user. This takes much longer, and runs
# only on request:
#   tests/suites/neon.sh --all  the whole library's tests for ARM64. $ONLY picks folders of them
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"
# shellcheck source=tests/reduce/standalone/arm.sh
source tests/reduce/standalone/arm.sh
# shellcheck source=tests/arm64/library.sh
source tests/arm64/library.sh

[[ $* == "" || $* == --all ]] || fail "the only option is --all"
if (($#)); then
  test_library_on_arm64
else
  build_driver_for_arm
  timeout 600 qemu-aarch64 build-neon/reduce-driver check neon
  echo "The NEON kernels give the scalar kernels' bits."
fi
