#!/usr/bin/env bash
# The classifier learns, gives the same figures every time, and outlives killed ranks.
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"

need_build_packages dataset-fashion-mnist
build build
log=$scratch/log

expect() {
  grep -Eq "$1" "$log" || fail "nothing matches \"$1\" in:"$'\n'"$(<"$log")"
}

expect_trained_on() {
  expect "test accuracy (8[4-9]|9[0-9])\.[0-9]+%"
  expect "the weights are identical on all $1 ranks"
}

await() {
  local deadline=$((SECONDS + 60))
  until grep -Eq "$1" "$log" || ((SECONDS > deadline)); do sleep 0.01; done
  expect "$1"
}

kill_rank() {
  kill -KILL "$(sed -n "s/^rank $1 is pid //p" "$log")"
}

timeout 120 build/plait-run -n 4 build/examples/train >"$log"
expect_trained_on 4
PLAIT_TRANSPORT=tcp timeout 120 build/plait-run -n 4 build/examples/train | diff "$log" - ||
  fail "training over TCP gave other figures"

: >"$log"
timeout 120 build/plait-run -n 4 --keep-going build/examples/survive 8 >"$log" 2>&1 &
await "^epoch 0.5"
kill_rank 2
await "^3 ranks train from step [1-9]"
kill_rank 0
status=0
wait $! || status=$?
expect "plait-run: rank 2 .* killed by signal 9"
expect "^2 ranks train from step [1-9]"
expect_trained_on 2
((status == 137)) || fail "plait-run exited with $status, and not with the killed rank's 137"
echo "The examples work."
