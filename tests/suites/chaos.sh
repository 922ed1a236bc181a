#!/usr/bin/env bash
# The fault run and the long tests. With an option, only the fault run.
#   tests/suites/chaos.sh [--faults 1000] [--seed N] [--ranks 8|16]
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"

arguments=$#
while (($#)); do
  if [[ $1 == --faults && ${2-} =~ ^[0-9]+$ ]]; then
    export CHAOS_FAULTS=$2
  elif [[ $1 == --seed && ${2-} =~ ^[0-9]+$ ]]; then
    export CHAOS_SEED=$2
  elif [[ $1 == --ranks && ${2-} =~ ^(8|16)$ ]]; then
    export CHAOS_RANKS=$2
  else
    echo "usage: $0 [--faults NUMBER] [--seed NUMBER] [--ranks 8|16]" >&2
    exit 2
  fi
  shift 2
done

need_test_packages
configure build -DPLAIT_BUILD_TESTS=ON
build_targets build test-chaos

# It runs alone, since it reports times.
build/tests/test-chaos --filter 'faults/*'
((arguments)) || build/tests/test-chaos --jobs 4 --filter 'long_running/*'
