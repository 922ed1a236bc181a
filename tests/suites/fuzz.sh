#!/usr/bin/env bash
# Replays the seeds of every libFuzzer target, or of those named. With --seconds it also fuzzes each
# for that long. What it learns stays in build-fuzz/corpus, and what it finds in build-fuzz/findings.
#
#   tests/suites/fuzz.sh [--seconds N] [TARGET...]
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"

seconds=0
if [[ ${1-} == --seconds ]]; then
  seconds=${2-}
  if [[ ! $seconds =~ ^[1-9][0-9]*$ ]]; then
    echo "--seconds needs a whole number above 0, not '$seconds'" >&2
    exit 2
  fi
  shift 2
fi
targets=("$@")
if ((${#targets[@]} == 0)); then
  for file in tests/fuzz/fuzz_*.c; do
    name=$(basename "$file" .c)
    targets+=("${name#fuzz_}")
  done
fi
for target in "${targets[@]}"; do
  if [[ ! -d tests/fuzz/seeds/$target ]]; then
    echo "'$target' has no seeds in tests/fuzz/seeds; these do:" tests/fuzz/seeds/* >&2
    exit 2
  fi
done

need_test_packages clang libclang-rt-dev
configure build-fuzz -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=None \
  -DCMAKE_C_FLAGS='-O1 -gline-tables-only -DPLAIT_FUZZED_WIRE_VERSION=1' \
  -DPLAIT_SANITIZE=fuzzer-no-link,address,undefined -DPLAIT_BUILD_TESTS=ON
build_targets build-fuzz fuzzers

mkdir -p build-fuzz/findings
limit=-runs=0
((seconds == 0)) || limit=-max_total_time=$seconds
for target in "${targets[@]}"; do
  folders=("tests/fuzz/seeds/$target")
  if ((seconds)); then
    mkdir -p "build-fuzz/corpus/$target"
    folders=("build-fuzz/corpus/$target" "${folders[@]}")
  fi
  log=build-fuzz/$target.log
  if ! "build-fuzz/tests/fuzz-$target" "$limit" -timeout=20 -seed=1 \
    "-artifact_prefix=build-fuzz/findings/$target-" "${folders[@]}" >"$log" 2>&1; then
    tail -n 60 "$log"
    exit 1
  fi
  echo "$target: $(grep DONE "$log")"
done
