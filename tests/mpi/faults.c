/* Each allocation and system call of plait's in a start-up from an MPI communicator fails in turn.
 */
#include <criterion/criterion.h>

#include "base/descriptor.h"
#include "faults_startup/attempt.h"
#include "mpi/mpirun.h"

TestSuite(mpi_startup, .timeout = 600);

static plait_status make(const plait_config *config, plait_comm **comm) {
  return plait_comm_create_from_mpi(MPI_COMM_WORLD, config, comm);
}

static void fail_each_call(test_rank *self) {
  fault_record *record = self->shared;
  begin_mpi(self, MPI_THREAD_MULTIPLE);
  CHECK(plait_watch_forks()); /* its failure would outlast the attempt */
  int errors = 0;
  for (bool injected = true; injected;) {
    int before = record->count;
    record->failed = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    attempt_start_up(self, self->rank == *(const int *)self->argument, record, NULL, make);
    MPI_Barrier(MPI_COMM_WORLD);
    injected = record->count > before;
    errors += record->failed > 0;
    CHECK(injected || !record->failed);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  CHECK(errors > 10);
  end_mpi();
}

static void run(int victim) {
  run_under_mpirun((test_job){.size = RANKS,
                              .hosts = "ab",
                              .transport = "mpi",
                              .timeout = 10,
                              .deadline = 300,
                              .argument = &victim},
                   fail_each_call);
}

Test(mpi_startup, on_rank_0) { run(0); }
Test(mpi_startup, on_rank_1) { run(1); }
