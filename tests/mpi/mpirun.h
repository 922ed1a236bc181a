/* Makes a test's forked ranks the processes of a real MPI job. */
#ifndef PLAIT_TESTS_MPI_MPIRUN_H
#define PLAIT_TESTS_MPI_MPIRUN_H

#include <plait/plait_mpi.h>

#include "support/ranks.h"

/* ---- In the test, for one job at a time ---- */

/* Before the ranks are started. */
void start_mpirun(int size);
/* After they have ended. With `finalized`, the launcher must be content with how they did. */
void finish_mpirun(bool finalized);

/* Both, with the ranks in between. */
void run_under_mpirun(test_job job, test_rank_fn body);

/* ---- In a rank ---- */

void begin_mpi(const test_rank *self, int thread_level);
/* Checks that plait has left nothing in MPI, and finalizes. */
void end_mpi(void);
/* A NULL transport is the job's. */
plait_comm *create_from(MPI_Comm mpi_comm, const char *transport);

#endif
