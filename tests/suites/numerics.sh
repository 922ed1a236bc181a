#!/usr/bin/env bash
# Compares every dtype and reduction with NumPy and ml_dtypes, on every instruction set.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
# shellcheck source=tests/reduce/standalone/arm.sh
source tests/reduce/standalone/arm.sh

need_build_packages libcriterion-dev python3-venv
cmake -S . -B build --log-level=WARNING -DPLAIT_BUILD_TESTS=ON >/dev/null
cmake --build build --parallel "$(nproc)" --target fold-driver >/dev/null
build_driver_for_arm
python3 -m venv build-numerics
build-numerics/bin/pip install --quiet --disable-pip-version-check numpy 'ml_dtypes>=0.7'

drivers=("qemu-aarch64 build-neon/fold-driver serve neon")
sets=$(build/tests/fold-driver list)
for set in $sets; do drivers+=("build/tests/fold-driver serve $set"); done
timeout 900 build-numerics/bin/python tests/reduce/standalone/numerics.py "${drivers[@]}"
