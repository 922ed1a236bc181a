/* Linked into the tests of the public interface, this moves every job that would use TCP to MPI.
 * Where TCP was forced inside one host, each rank becomes a host. */
#include <string.h>

#include "mpi/mpirun.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
running_job *__real_start_ranks(test_job job, test_rank_fn body);
void __real_finish_ranks(running_job *job);
plait_status __real_plait_comm_create(const plait_config *config, plait_comm **comm);

/* The ranks inherit these through fork. */
static test_rank_fn inner_body;
static bool over_mpi;

static void with_mpi(test_rank *self) {
  begin_mpi(self, MPI_THREAD_MULTIPLE);
  inner_body(self);
  end_mpi();
}

running_job *__wrap_start_ranks(test_job job, test_rank_fn body) {
  static char hosts[TEST_MOST_RANKS + 1];
  over_mpi = job.hosts || (job.transport && strcmp(job.transport, "tcp") == 0);
  if (!over_mpi) return __real_start_ranks(job, body);
  if (!job.hosts) {
    for (int rank = 0; rank <= job.size; rank++) hosts[rank] = rank < job.size ? '0' + rank : '\0';
    job.hosts = hosts;
  }
  job.transport = "mpi";
  inner_body = body;
  start_mpirun(job.size);
  return __real_start_ranks(job, with_mpi);
}

void __wrap_finish_ranks(running_job *job) {
  __real_finish_ranks(job);
  if (over_mpi) finish_mpirun(true);
}

void __wrap_run_ranks(test_job job, test_rank_fn body) {
  __wrap_finish_ranks(__wrap_start_ranks(job, body));
}

plait_status __wrap_plait_comm_create(const plait_config *config, plait_comm **comm) {
  return over_mpi ? plait_comm_create_from_mpi(MPI_COMM_WORLD, config, comm)
                  : __real_plait_comm_create(config, comm);
}
// NOLINTEND(bugprone-reserved-identifier)
