#!/usr/bin/env bash
# libplait_mpi: the tests of the public interface over Open MPI, its own tests over Open MPI's TCP
# and over MPICH, the example under both, and a build without MPI.
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"

need_test_packages
folder=build-mpi

# choose_mpi CMAKE_OPTION...: forgets the last MPI, and keeps the core's objects.
choose_mpi() { configure $folder -U '*MPI*' -DPLAIT_BUILD_TESTS=ON -DPLAIT_WERROR=ON "$@"; }

# run_example LAUNCHER...: two ranks that count as two hosts.
run_example() {
  local pair output heat=$folder/examples/heat
  for pair in auto:tcp mpi:mpi; do
    output=$(PLAIT_TRANSPORT=${pair%:*} timeout 120 "$@" \
      -n 1 env PLAIT_HOST=a $heat : -n 1 env PLAIT_HOST=b $heat </dev/null)
    echo "$output"
    [[ $output == "50.0 degrees"*"through ${pair#*:}" ]] || fail "the example went wrong"
  done
}

echo "Without MPI"
choose_mpi -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON
build_targets $folder plait
[[ $(cmake --build $folder --target help) != *plait_mpi* ]] || fail "libplait_mpi is still built"

echo "Open MPI"
choose_mpi -DMPI_EXECUTABLE_SUFFIX=.openmpi
build_targets $folder example-heat test-mpi test-api-over-mpi
[[ $(ldd $folder/libplait.so) != *libmpi* ]] || fail "libplait links MPI"
run_example mpirun.openmpi --oversubscribe --mca btl self,tcp --mca btl_tcp_if_include lo
OMPI_MCA_btl=self,tcp $folder/tests/test-mpi --jobs 4
# Left out: ranks that exit without MPI_Finalize, which is a failure for MPI to decide.
left_out='lifetime/a_rank_that_ends_without_destroying*'
counts_at_sockets=compression/sends_fewer_bytes
$folder/tests/test-api-over-mpi --jobs 4 --filter "!($left_out|$counts_at_sockets)"
OMPI_MCA_btl=self,tcp $folder/tests/test-api-over-mpi --filter $counts_at_sockets

echo "MPICH"
conda_environment mpich mpich
MPICH_CC=cc choose_mpi -DMPI_C_COMPILER="$environment/bin/mpicc" \
  -DMPIEXEC_EXECUTABLE="$environment/bin/mpiexec"
build_targets $folder example-heat test-mpi
run_example mpiexec
$folder/tests/test-mpi --jobs 2
