#!/usr/bin/env bash
# Starts jobs under the real launchers, or under those named. It needs root, since it runs them in
# namespaces of their own, where they reach nothing else and all end with it.
#
#   tests/suites/launchers.sh [plait_run open_mpi open_mpi_5 mpich slurm torchrun paddle pods
#                              many_hosts]
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"

all=(plait_run open_mpi open_mpi_5 mpich slurm torchrun paddle pods many_hosts)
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

# twice LAUNCHER: a script for sh that runs two programs of two ranks in turn. Rank 0 starts the
# second while rank 1 is still in the first.
twice() { echo "LINGER=1 $job $1 2 >/dev/null && PLAIT_TRANSPORT=tcp $job $1 2"; }

# in_manual START LAUNCHER: the manual's command that starts so, with a ./program that expects it.
in_manual() {
  local command
  command=$(code_in docs/launching.md sh | grep -m 1 -- "^$1")
  write_program "$2"
  (cd "$scratch" && PATH=$out:$PATH works bash -c "$command")
}

write_program() {
  printf '#!/bin/sh\nexec "%s" %s 4\n' "$job" "$1" >"$scratch/program"
  chmod +x "$scratch/program"
}

# compile COMPILER OUTPUT [FLAG...]
compile() {
  "$1" tests/bootstrap/programs/job.c -Iinclude -L"$out" -lplait -Wl,-rpath,"$out" -o "${@:2}"
}

prepare_plait_run() { :; }
check_plait_run() {
  in_manual plait-run environment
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
  OMPI_MCA_rmaps_base_oversubscribe=1 in_manual mpirun mpirun
  works "${mpirun[@]}" -x PLAIT_TRANSPORT=tcp "$job" mpirun 3
  works "${mpirun[@]}" "$job-open-mpi" mpirun 3
  works "${mpirun[@]}" -x MPI_ORDER=late "$job-open-mpi" mpirun 3
  works "$job-open-mpi" none 1
  works "${mpirun[@]}" -x MPI_LIBRARY=libmpi.so "$job" mpirun 3
  works mpirun.openmpi --oversubscribe -n 2 sh -c "$(twice mpirun)"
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

prepare_open_mpi_5() {
  conda_environment openmpi5 openmpi=5
  OMPI_CC=cc compile mpicc "$job-open-mpi-5" -DWITH_MPI
  export OPEN_MPI_5=$environment
}
check_open_mpi_5() {
  export PRTE_ALLOW_RUN_AS_ROOT=1 PRTE_ALLOW_RUN_AS_ROOT_CONFIRM=1
  export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  in_manual prterun pmix
  works prterun -n 12 "$job" pmix 12
  works prterun -n 1 "$job" pmix 1
  works env RANK=0 WORLD_SIZE=1 prterun -n 2 "$job" pmix 2
  works prterun -n 2 env "PLAIT_STORE=file://$scratch" "$job" pmix 2
  works prterun -n 2 sh -c "$(twice pmix)"
  # jsrun and PALS run only on their makers' machines. Both offer PMIx beside their own variables.
  # shellcheck disable=SC2016
  {
    works prterun -n 2 sh -c 'JSM_NAMESPACE_RANK=$PMIX_RANK JSM_NAMESPACE_SIZE=2 exec $0 jsrun 2' "$job"
    works prterun -n 2 sh -c 'PALS_RANKID=$PMIX_RANK exec $0 pmix 2' "$job"
  }
  expect fails 'PMIX_RANK says' env PMIX_RANK=0 PMIX_NAMESPACE=gone "$job" none 1
  works mpirun -n 2 sh -c "$job mpirun 2 >/dev/null && $job-open-mpi-5 mpirun 2"
  works env MPI_ORDER=late mpirun -n 2 "$job-open-mpi-5" mpirun 2
  # plait finds the system's PMIx, and this Open MPI needs its own.
  works env "MPI_LIBRARY=$OPEN_MPI_5/lib/libmpi.so" mpirun -n 2 "$job" mpirun 2
}

# Debian's MPICH could take over the system's mpirun and mpicc.
prepare_mpich() {
  conda_environment mpich mpich
  MPICH_CC=cc compile mpicc "$job-mpich" -DWITH_MPI -Wl,-rpath,"$environment/lib"
}
check_mpich() {
  in_manual mpiexec mpiexec
  works env PLAIT_TRANSPORT=tcp mpiexec -n 3 "$job" mpiexec 3
  # So many are handed over from PMI to rank 0.
  works mpiexec -n 257 "$job" mpiexec 257
  works mpiexec -n 2 "$job-mpich" mpiexec 2
  works env MPI_ORDER=late mpiexec -n 2 "$job-mpich" mpiexec 2
  expect fails 'an earlier program' mpiexec -n 2 sh -c "$(twice mpiexec)"
  works env MASTER_ADDR=localhost MASTER_PORT=29500 mpiexec -n 2 sh -c "$(twice mpiexec)"
  works mpiexec -pmi-port -n 3 "$job" mpiexec 3
  works mpiexec -pmi-port -n 2 sh -c "$(twice mpiexec)"
  works mpiexec -pmi-port -n 2 "$job-mpich" mpiexec 2
  works env MPI_ORDER=late mpiexec -pmi-port -n 2 "$job-mpich" mpiexec 2
  expect fails 'not every rank came' env PLAIT_TIMEOUT=1 mpiexec -n 1 "$job" mpiexec 2 : -n 1 sleep 60
}

prepare_slurm() {
  need_packages slurmctld slurmd slurm-client
  prepare_open_mpi
  (prepare_open_mpi_5)
  (prepare_mpich)
  torch_environment
}

# start_node N: a further host with a slurmd.
start_node() {
  echo "10.77.0.$1 node$1" >>"$scratch/hosts"
  ip netns add "node$1"
  ip link add "port$1" up master switch type veth peer name eth0 netns "node$1"
  ip -n "node$1" -batch - <<<"link set lo up
    link set eth0 up
    address add 10.77.0.$1/24 dev eth0"
  nsenter --net="/run/netns/node$1" unshare --uts sh -c "hostname node$1 && slurmd"
}

# typed TEXT COMMAND: a script for sh that runs the command on a terminal, and types the text there.
typed() { echo "echo '$1; exit' | script --quiet --return --command '$2' /dev/null"; }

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
SlurmdSpoolDir=$scratch/%n
TmpFS=$scratch/%n
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/%n.pid
SlurmctldLogFile=$scratch/slurmctld.log
SlurmdLogFile=$scratch/%n.log
SchedulerParameters=bf_interval=1
NodeName=node[1-3] CPUs=8
PartitionName=all Nodes=ALL Default=YES
END
  mkdir "$scratch"/node{1,2,3}
  start_node 2
  start_node 3
  slurmctld
  slurmd
  in_manual srun srun
  local kind
  for kind in none pmi2 pmix; do
    works srun --mpi=$kind -n 3 "$job" srun 3
    works srun --mpi=$kind -n 2 sh -c "$(twice srun)"
  done
  works salloc -n 3 "$job" none 1
  works salloc -n 3 mpirun.openmpi --bind-to none -n 2 "$job" mpirun 2
  works srun -n 1 torchrun --standalone --nproc-per-node 2 --no-python "$job" torchrun 2

  # Task 0 is not on the first host of the list.
  works srun -m arbitrary -w node3,node1,node1,node2 -n 4 "$job" srun 4 3
  works env MASTER_ADDR=node1 MASTER_PORT=29500 srun -m arbitrary -w node2,node1 -n 2 "$job" srun 2 2
  works srun -n 1 -w node3 "$job" srun 3 2 : -n 2 -w node2 "$job" srun 3 2

  works srun --mpi=pmi2 -N 3 sh -c "$job srun 3 3 >/dev/null && $job srun 3 3"

  # In a PID namespace a rank cannot see which of its ancestors set which variables.
  local hidden=(unshare --pid --fork --mount-proc)
  works srun -n 1 "$environments/mpich/bin/mpiexec" -launcher fork -n 2 "${hidden[@]}" "$job" mpiexec 2
  works srun -n 1 --mpi=pmi2 "$environments/mpich/bin/mpiexec" -launcher fork -pmi-port -n 2 \
    "${hidden[@]}" "$job" mpiexec 2

  # Over UCX, MPICH 5.0 by itself sometimes fails in MPI_Init under this Slurm.
  export MPIR_CVAR_CH4_NETMOD=ofi
  local order
  for order in early late; do
    works env MPI_ORDER=$order srun --mpi=pmi2 -n 2 "$job-mpich" srun 2
    works env MPI_ORDER=$order srun --mpi=pmix -n 2 "$job-open-mpi" srun 2
    works env MPI_ORDER=$order srun --mpi=pmix -n 2 "$job-open-mpi-5" srun 2
  done

  expect fails 'shell of srun --pty' sh -c "$(typed "$job srun 4" 'srun -n 4 --pty bash')"
  works sh -c "$(typed "srun --overlap -n 4 $job srun 4" 'srun -n 4 --pty bash')"
  works script --quiet --return --command "srun -n 4 --pty $job srun 4" /dev/null
}

prepare_torchrun() { torch_environment; }
check_torchrun() {
  local torchrun=(torchrun --nproc-per-node 3 --no-python)
  in_manual torchrun torchrun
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
  cat >"$scratch/train.py" <<END
import subprocess
import paddle.distributed
paddle.distributed.init_parallel_env()
subprocess.run(["./program"], check=True)
END
  PADDLE_DISTRI_BACKEND=gloo in_manual 'python -m paddle' paddle
}

# No cluster runs here: four processes stand for the pods, with the recipe's command and variables.
prepare_pods() { need_packages python3-yaml redis-server; }
check_pods() {
  write_program environment
  code_in docs/launching.md yaml | /usr/bin/python3 -c '
import shlex, sys, yaml
_, job = yaml.safe_load_all(sys.stdin)
pod, = job["spec"]["template"]["spec"]["containers"]
variables = [v["name"] + "=" + v.get("value", "sesame") for v in pod["env"]]
for index in range(job["spec"]["completions"]):
    print(shlex.join([f"JOB_COMPLETION_INDEX={index}", *variables, *pod["command"]]))
' >"$scratch/pods"
  # The name comes into being only after the pods have started.
  (sleep 1 && echo '10.77.0.200 train-0.train' >>"$scratch/hosts") &
  (cd "$scratch" && works xargs --arg-file pods --max-lines=1 --max-procs 0 env)

  # Here it first leads to a pod that is gone.
  echo '10.77.0.99 moving' >>"$scratch/hosts"
  local corrected
  corrected=$(sed 's/10.77.0.99/10.77.0.200/' "$scratch/hosts")
  (sleep 1 && echo "$corrected" >"$scratch/hosts") &
  works env PLAIT_STORE=tcp://moving:29500 "$out/plait-run" -n 2 "$job" environment 2

  # A name server that never answers makes each lookup take 2 seconds, which count as waiting.
  printf 'nameserver 10.77.0.99\noptions timeout:2 attempts:1\n' >"$scratch/resolv.conf"
  mount --bind "$scratch/resolv.conf" /etc/resolv.conf
  expect fails 'does not resolve' timeout 10 env PLAIT_TIMEOUT=3 RANK=1 WORLD_SIZE=2 \
    MASTER_ADDR=nowhere.invalid MASTER_PORT=29500 "$job" environment 2

  # Redis starts late, and then takes a second to load its data.
  local redis=(redis-server --bind 127.0.0.1 --dir "$scratch" --logfile /dev/null)
  "${redis[@]}" &
  until redis-cli ping >/dev/null 2>&1; do sleep 0.05; done
  redis-cli eval 'for i = 1, 1000 do redis.call("set", i, "some value") end' 0 >/dev/null
  redis-cli shutdown save
  (sleep 1 && "${redis[@]}" --key-load-delay 1000 --loading-process-events-interval-bytes 1024) &
  works env PLAIT_STORE=redis://localhost "$out/plait-run" -n 2 "$job" environment 2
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
