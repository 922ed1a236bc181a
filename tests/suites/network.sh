#!/usr/bin/env bash
# The network's slow checks, all in a build without OpenSSL: that it refuses a secret, the kernel's
# real timers for silent hosts and outages, suspended jobs, links with latency, and faults in a
# start-up through each kind of store and while a link gains a rail.
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"

need_test_packages
folder=build-no-openssl
configure $folder -DPLAIT_WITH_OPENSSL=OFF -DCMAKE_BUILD_TYPE=None -DPLAIT_WERROR=ON \
  -DPLAIT_BUILD_TESTS=ON
build_targets $folder test-base test-net-slow test-socket test-net test-faults_startup

$folder/tests/test-net-slow --jobs 16 &
slow=$!
status=0
$folder/tests/test-base || status=1
$folder/tests/test-socket || status=1
$folder/tests/test-net --jobs 8 || status=1
$folder/tests/test-faults_startup --jobs 8 --filter '@(*/through_*|rails/*)' || status=1
wait $slow || status=1
exit $status
