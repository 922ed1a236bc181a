#!/usr/bin/env bash
# The network's slow checks, all in a build without OpenSSL: that it refuses a secret, the kernel's
# real timers for silent hosts, and faults in a start-up through a directory.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

need_build_packages libcriterion-dev iproute2 nftables
folder=build-no-openssl
cmake -S . -B $folder --log-level=WARNING -DPLAIT_WITH_OPENSSL=OFF \
  -DCMAKE_BUILD_TYPE=None -DPLAIT_WERROR=ON -DPLAIT_BUILD_TESTS=ON >/dev/null
cmake --build $folder --parallel "$(nproc)" \
  --target test-silence test-socket test-switchboard test-faults_startup >/dev/null

$folder/tests/test-silence --jobs 8 &
silence=$!
status=0
$folder/tests/test-socket || status=1
$folder/tests/test-switchboard --jobs 8 || status=1
$folder/tests/test-faults_startup --jobs 8 --filter 'startup/through_*' || status=1
wait $silence || status=1
exit $status
