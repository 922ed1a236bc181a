#!/usr/bin/env bash
# The network's slow checks, all in a build without OpenSSL: that it refuses a secret, the kernel's
# real timers for silent hosts, and faults in a start-up through each kind of store.
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"

need_test_packages
folder=build-no-openssl
configure $folder -DPLAIT_WITH_OPENSSL=OFF -DCMAKE_BUILD_TYPE=None -DPLAIT_WERROR=ON \
  -DPLAIT_BUILD_TESTS=ON
build_targets $folder test-base test-silence test-socket test-net test-faults_startup

$folder/tests/test-silence --jobs 8 &
silence=$!
status=0
$folder/tests/test-base || status=1
$folder/tests/test-socket || status=1
$folder/tests/test-net --jobs 8 || status=1
$folder/tests/test-faults_startup --jobs 8 --filter 'startup/through_*' || status=1
wait $silence || status=1
exit $status
