#!/usr/bin/env bash
# The network's slow checks: the kernel's real timers for silent hosts, and a build without OpenSSL.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

need_build_packages libcriterion-dev iproute2 nftables
folder=build-no-openssl
cmake -S . -B $folder --log-level=WARNING -DCMAKE_DISABLE_FIND_PACKAGE_OpenSSL=ON \
  -DCMAKE_BUILD_TYPE=None -DPLAIT_WERROR=ON -DPLAIT_BUILD_TESTS=ON >/dev/null
cmake --build $folder --parallel "$(nproc)" --target test-silence test-socket test-switchboard >/dev/null

$folder/tests/test-socket
$folder/tests/test-switchboard --jobs 8
$folder/tests/test-silence --jobs 8
