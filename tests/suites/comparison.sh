#!/usr/bin/env bash
# bench/compare runs every library with right results, and bench/report reads what it saved.
# No speed is asked for here.
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"

need_packages python3 netbase
PYTHONPATH=bench python3 -m unittest discover --start-directory tests/tools

bench/compare --repeats 1 --seconds 0.005 --sizes 1K,96K --json "$scratch/results.json" \
  allreduce shared tcp broadcast reduce allgather reduce_scatter alltoall crowded-3 dtypes strided \
  kernels memory-4 sweep shaped delayed >/dev/null
bench/report "$scratch/results.json" --svg "$scratch/plot.svg" >"$scratch/tables.md"
grep Skipped "$scratch/tables.md" || true
grep -q "speed against gloo" "$scratch/tables.md" || fail "the report has no ratio against gloo"
python3 -c 'import sys, xml.dom.minidom as svg; svg.parse(sys.stdin)' <"$scratch/plot.svg"
echo "The comparison works."
