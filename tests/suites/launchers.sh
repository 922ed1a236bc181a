#!/usr/bin/env bash
# Starts jobs under the real launchers, or under those named. It needs root, since it runs them in
# namespaces of their own, where they reach nothing else and all end with it.
#
#   tests/suites/launchers.sh [plait_run open_mpi mpich slurm torchrun paddle many_hosts]
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"

all=(plait_run open_mpi mpich slurm torchrun paddle many_hosts)
out=$PWD/build
job=$out/launched-job
export PLAIT_TIMEOUT=60

# expect STATUS TEXT COMMAND...: the command ends with 0 or, for "fails", not, and prints the text.
expect() {
  local wanted=$1 text=$2 status=0 start=$SECONDS
  shift 2
  timeout 120 "$@" >"$scratch/output" 2>&1 </dev/null || status=$?
  [[ $wanted == fails && $status != 0 && $status != 124 ]] && status=fails
  if [[ $status != "$wanted" ]] || ! grep -qF -- "$text" "$scratch/output"; then
    tail -n 40 "$scratch/output"
    echo "FAILED: $* gave $status; expected $wanted and \"$text\""
    exit 1
  fi
  echo "ok ($((SECONDS - start)) s): ${*//$out\//}"
}

works() { expect 0 'the job went well' "$@"; }

# compile COMPILER OUTPUT [FLAG...]
compile() {
  "$1" tests/bootstrap/programs/job.c -Iinclude -L"$out" -lplait -Wl,-rpath,"$out" -o "${@:2}"
}

prepare_plait_run() { :; }
check_plait_run() {
  works "$out/plait-run" -n 3 "$job" environment 3
  works "$job" none 1
  expect 0 'every pair of ranks can talk' "$out/plait-run" -n 5 "$out/plait-info"
  expect 0 '127.0.0.1:' env PLAIT_TRANSPORT=tcp "$out/plait-run" -n 3 "$out/plait-info"
  expect 0 '1 rank on 1 host' "$out/plait-info"
  expect fails 'rank 1, rank 2 never came' env RANK=0 WORLD_SIZE=3 MASTER_ADDR=localhost \
    MASTER_PORT=29500 PLAIT_TIMEOUT=0.2 "$out/plait-info"
}

prepare_open_mpi() {
  need_packages openmpi-bin libopenmpi-dev
  compile mpicc.openmpi "$job-open-mpi" -DWITH_MPI
}
check_open_mpi() {
  local mpirun=(mpirun.openmpi --oversubscribe --bind-to none -n 3)
  works "${mpirun[@]}" "$job" mpirun 3
  works "${mpirun[@]}" -x PLAIT_TRANSPORT=tcp "$job" mpirun 3
  works "${mpirun[@]}" "$job-open-mpi" mpirun 3
  works "${mpirun[@]}" -x MPI_ORDER=late "$job-open-mpi" mpirun 3
  works env RANK=0 WORLD_SIZE=1 "${mpirun[@]}" "$job" mpirun 3
  works mpirun.openmpi -n 1 "$out/plait-run" -n 2 "$job" environment 2
  expect 0 'launcher: mpirun' "${mpirun[@]}" "$out/plait-info"
  expect fails 'not every rank came' "${mpirun[@]}" -x PLAIT_TIMEOUT=1 "$job" mpirun 4 : -n 1 sleep 60
  # Only the ranks lose the library: mpirun needs it.
  : >"$scratch/libpmix.so.2"
  local without=("${mpirun[@]}" env "LD_LIBRARY_PATH=$scratch")
  expect fails 'cannot load PMIx' "${without[@]}" "$job" mpirun 3
  works "${without[@]}" MASTER_ADDR=localhost MASTER_PORT=29500 "$job" mpirun 3
}

# Debian's MPICH could take over the system's mpirun and mpicc.
prepare_mpich() {
  conda_environment mpich mpich
  MPICH_CC=cc compile mpicc "$job-mpich" -DWITH_MPI -Wl,-rpath,"$environment/lib"
}
check_mpich() {
  works mpiexec -n 3 "$job" mpiexec 3
  works env PLAIT_TRANSPORT=tcp mpiexec -n 3 "$job" mpiexec 3
  works mpiexec -n 2 "$job-mpich" mpiexec 2
  works env MPI_ORDER=late mpiexec -n 2 "$job-mpich" mpiexec 2
  expect fails 'not every rank came' env PLAIT_TIMEOUT=1 mpiexec -n 1 "$job" mpiexec 2 : -n 1 sleep 60
}

prepare_slurm() {
  need_packages slurmctld slurmd slurm-client openmpi-bin
  torch_environment
}
check_slurm() {
  export SLURM_CONF=$scratch/slurm.conf
  cat >"$SLURM_CONF" <<END
ClusterName=plait
SlurmctldHost=node1
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
SlurmdParameters=config_overrides
SlurmUser=root
StateSaveLocation=$scratch
SlurmdSpoolDir=$scratch
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
SlurmctldLogFile=$scratch/slurmctld.log
SlurmdLogFile=$scratch/slurmd.log
NodeName=node1 CPUs=8
PartitionName=all Nodes=node1 Default=YES
END
  slurmctld
  slurmd
  local kind
  for kind in none pmi2 pmix; do
    works srun --mpi=$kind -n 3 "$job" srun 3
  done
  works salloc -n 3 "$job" none 1
  works salloc -n 3 mpirun.openmpi --bind-to none -n 2 "$job" mpirun 2
  works srun -n 1 torchrun --standalone --nproc-per-node 2 --no-python "$job" torchrun 2
}

prepare_torchrun() { torch_environment; }
check_torchrun() {
  local torchrun=(torchrun --nproc-per-node 3 --no-python)
  works env PLAIT_TRANSPORT=tcp "${torchrun[@]}" --master-port 29500 "$job" torchrun 3
  # The first workers finish, the second are cut short during start-up, and the third meet the keys
  # of both, with rank 0 the last to come.
  cat >"$scratch/worker" <<END
[ "\$TORCHELASTIC_USE_AGENT_STORE" = True ] || exit 1
case \$TORCHELASTIC_RESTART_COUNT.\$RANK in
  0.*) "$job" torchrun 3 >/dev/null; exit 1 ;;
  1.2) sleep 1; exit 1 ;;
  2.0) sleep 1 ;;
esac
exec "$job" torchrun 3
END
  works "${torchrun[@]}" --master-port 29501 --max-restarts 2 sh "$scratch/worker"
}

prepare_paddle() { paddle_environment; }
check_paddle() {
  cat >"$scratch/worker.py" <<END
import subprocess
import paddle.distributed
paddle.distributed.init_parallel_env()
subprocess.run(["$job", "paddle", "2"], check=True)
END
  works env PADDLE_DISTRI_BACKEND=gloo python -m paddle.distributed.launch --nproc_per_node 2 \
    --log_dir "$scratch/paddle" "$scratch/worker.py"
}

prepare_many_hosts() { :; }
check_many_hosts() {
  local rank
  # All namespaces share one table of learnt neighbours, which by default holds only 1,024.
  for rank in {0..127}; do
    printf 'neighbour add 10.77.0.%d lladdr 02:00:00:00:00:%02x dev eth0\n' $((rank + 1)) "$rank"
  done >"$scratch/neighbours"
  for rank in {0..127}; do
    ip netns add "host$rank"
    ip link add "port$rank" up master switch type veth peer name eth0 netns "host$rank"
    ip -n "host$rank" -batch - <<<"link set lo up
      link set eth0 address $(printf '02:00:00:00:00:%02x' "$rank") up
      address add 10.77.0.$((rank + 1))/24 dev eth0"
    ip -n "host$rank" -batch "$scratch/neighbours"
  done
  ulimit -n 1024
  # shellcheck disable=SC2016
  local enter=(sh -c 'MASTER_ADDR=10.77.0.1 exec ip netns exec "host$RANK" "$@"' sh)
  works "$out/plait-run" -n 128 "${enter[@]}" "$job" environment 128 128
  expect 0 'every pair of ranks can talk' "$out/plait-run" -n 128 "${enter[@]}" "$out/plait-info"
}

if [[ ${1-} == --inside ]]; then
  mount -t tmpfs none /run
  # Daemons write to the folder until the very end, so it is one that goes with the namespace.
  rmdir "$scratch"
  trap - EXIT
  scratch=$(mktemp -d -p /run)
  export TMPDIR=$scratch
  hostname node1
  printf '127.0.0.1 localhost\n10.77.0.200 node1\n' >"$scratch/hosts"
  mount --bind "$scratch/hosts" /etc/hosts
  ip link set lo up
  ip link add switch up type bridge
  ip address add 10.77.0.200/24 dev switch
  "check_$2"
  exit
fi

if ! unshare --net --mount true; then
  echo "Skipped: the launchers run in namespaces, which need root and a / that is a mount point."
  exit
fi
(($#)) || set -- "${all[@]}"
need_build_packages iproute2 netbase
configure "$out"
build_targets "$out" plait plait-run plait-info
compile cc "$job"
for name in "$@"; do
  if [[ " ${all[*]} " != *" $name "* ]]; then
    echo "There is no launcher '$name' among: ${all[*]}" >&2
    exit 2
  fi
  (
    "prepare_$name"
    unshare --net --uts --pid --mount-proc --kill-child tests/suites/launchers.sh --inside "$name"
  )
done
