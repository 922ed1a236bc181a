#!/usr/bin/env bash
# bench/compare runs every library with right results, and bench/report reads what it saved.
# No speed is asked for here.
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"

need_packages python3 netbase
PYTHONPATH=bench python3 -m unittest discover --start-directory tests/tools

briefly=(--repeats 1 --turns 2 --seconds 0.005 --sizes "1K,96K")
bench/compare "${briefly[@]}" --json "$scratch/results.json" \
  allreduce shared tcp broadcast reduce allgather reduce_scatter alltoall crowded-3 dtypes strided \
  pingpong exchange kernels memory-4 sweep shaped delayed >/dev/null
bench/report "$scratch/results.json" --svg "$scratch/plot.svg" >"$scratch/tables.md"
grep Skipped "$scratch/tables.md" || true
grep -q "speed against gloo" "$scratch/tables.md" || fail "the report has no ratio against gloo"
python3 -c 'import sys, xml.dom.minidom as svg; svg.parse(sys.stdin)' <"$scratch/plot.svg"
cp docs/performance.md "$scratch/page.md"
bench/report --page "$scratch/page.md" "$scratch/results.json"
grep -q "Medians of 2 turns" "$scratch/page.md" || fail "the page did not get the new tables"

# A copy is loaded as a second library, where the same file would be loaded only once.
cp build-bench/libplait.so "$scratch/libplait.so"
bench/compare "${briefly[@]}" --json "$scratch/builds.json" --no-build \
  --against "$scratch/libplait.so" exchange >"$scratch/builds.md"
grep -q "speed against the other build" "$scratch/builds.md" || fail "two builds gave no ratio"
echo "The comparison works."
