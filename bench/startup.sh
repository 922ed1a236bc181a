#!/usr/bin/env bash
# Times a whole job that starts, allreduces once and exits, with plait and with Open MPI in turn.
#
#   bench/startup.sh [RANKS [RUNS]]
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

ranks=${1:-64}
runs=${2:-5}
[[ $ranks =~ ^[1-9][0-9]*$ && $runs =~ ^[1-9][0-9]*$ ]] || fail "RANKS and RUNS are whole numbers"

need_build_packages openmpi-bin libopenmpi-dev
build build >/dev/null
cc -O2 bench/startup.c -Iinclude -Lbuild -lplait -Wl,-rpath,"$PWD/build" -o build/startup-plait
mpicc.openmpi -O2 -DWITH_MPI bench/startup.c -o build/startup-mpi

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
mpirun="mpirun.openmpi -n $ranks --oversubscribe --bind-to none"
names=("Open MPI" "plait under mpirun" "plait under plait-run")
commands=("$mpirun --mca mpi_yield_when_idle 1 --mca pml ob1 --mca btl self,vader build/startup-mpi"
  "$mpirun build/startup-plait" "build/plait-run -n $ranks build/startup-plait")

times=("" "" "")
for ((run = 0; run < runs; run++)); do
  for i in "${!commands[@]}"; do
    read -ra words <<<"${commands[i]}"
    start=$(date +%s%N)
    "${words[@]}"
    times[i]+="$((($(date +%s%N) - start) / 1000000))"$'\n'
  done
done

echo "$ranks ranks, median of $runs runs"
for i in "${!commands[@]}"; do
  median=$(printf %s "${times[i]}" | sort -n | sed -n "$(((runs + 1) / 2))p")
  ((i)) || peer=$median
  printf "%-22s %6d ms  %3d%% of Open MPI's\n" "${names[i]}" "$median" $((100 * median / peer))
done
