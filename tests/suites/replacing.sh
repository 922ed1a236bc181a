#!/usr/bin/env bash
# The example classifier on 8 ranks, of which one after another is killed and replaced. It must end
# at full size, as accurate as an undisturbed run, and hold no more at the end than at the start.
#   tests/suites/replacing.sh [KILLS]
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"

kills=${1-10}
[[ $kills =~ ^[1-9][0-9]+$ ]] || fail "KILLS must be a number from 10 on, not '$kills'"
epochs=$((2 + kills / 5))

need_build_packages dataset-fashion-mnist
configure build
build_targets build plait-run example-survive
log=$scratch/log

# zlib also reads files that are not compressed, which lets a replacement start sooner.
for file in /usr/share/datasets/fashion-mnist/*.gz; do zcat "$file" >"$scratch/${file##*/}"; done

train() {
  exec build/plait-run -n 8 --replacements "$1" build/examples/survive "$epochs" "$scratch"
}

# await COUNT PATTERN
await() {
  local deadline=$((SECONDS + 120))
  until (($(grep -c "$2" "$log") >= $1)); do
    [[ -e /proc/$job && $SECONDS -lt $deadline ]] || fail "no $1 of \"$2\":"$'\n'"$(tail "$log")"
    sleep 0.02
  done
}

descriptors_of() { find "/proc/$1/fd" -mindepth 1 | wc -l; }
kib_of() { awk '/^RssAnon/ { print $2 }' "/proc/$1/status"; }
# In hundredths of a percent.
accuracy() { sed -nE 's/.*test accuracy ([0-9]+)\.([0-9]+)%/\1\2/p' "$log" | tail -n 1; }

(train 0) >"$log" 2>&1
undisturbed=$(accuracy)

train "$kills" >"$log" 2>&1 &
job=$!
await 8 "is pid"
await 1 "^8 ranks train"
mapfile -t pids < <(grep "is pid" "$log" | sort | awk '{ print $NF }')
# The first seven kills are of rank 0. The last rank is spared, and then admits all the rest.
witness=${pids[7]}
unset 'pids[7]'
RANDOM=1
for ((killed = 1; killed <= kills; killed++)); do
  victim=$((killed <= 7 ? killed - 1 : RANDOM % 7))
  kill -KILL "${pids[victim]}"
  await $((8 + killed)) "is pid"
  await $((1 + killed)) "^8 ranks train"
  pids[victim]=$(awk '/is pid/ { pid = $NF } END { print pid }' "$log")
  ((killed == 8 || killed == kills)) || continue
  held+=("$(descriptors_of "$witness")" "$(descriptors_of $job)" "$(kib_of "$witness")")
done
wait $job || fail "plait-run exited with $?:"$'\n'"$(tail "$log")"

echo "$kills ranks were replaced. Accuracy: $(accuracy), and $undisturbed undisturbed, in 10,000"
echo "After 8 and after all of them, rank 0 had ${held[0]} and ${held[3]} descriptors and" \
  "${held[2]} and ${held[5]} KiB, and plait-run ${held[1]} and ${held[4]} descriptors"
grep -q "identical on all 8 ranks" "$log" || fail "it did not end on 8 ranks:"$'\n'"$(tail "$log")"
difference=$(($(accuracy) - undisturbed))
((${difference#-} <= 50)) || fail "the accuracy differs by more than half a percent"
# Links open at their first use, so a rank may not have them all yet.
((held[3] <= held[0] + 8 && held[4] <= held[1] + 1)) || fail "descriptors have leaked"
((held[5] <= held[2] + 1024)) || fail "memory has leaked"
