#!/usr/bin/env bash
# Compares the NEON kernels with the scalar ones, under qemu-user.
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"
# shellcheck source=tests/reduce/standalone/arm.sh
source tests/reduce/standalone/arm.sh

build_driver_for_arm
timeout 600 qemu-aarch64 build-neon/reduce-driver check neon
echo "The NEON kernels give the scalar kernels' bits."
