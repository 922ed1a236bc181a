/* Makes a test's forked ranks the processes of a real MPI job. */
#ifndef PLAIT_TESTS_MPI_MPIRUN_H
#define PLAIT_TESTS_MPI_MPIRUN_H

#include <plait/plait_mpi.h>

#include "support/ranks.h"

/* ---- In the test, for one job at a time ---- */

/* Starts the launcher. Call it before the ranks are started. */
void start_mpirun(int size);
/* Call it after the ranks have ended. With `finalized`, the launcher must exit with status 0. */
void finish_mpirun(bool finalized);

/* Calls both of the above, and runs the ranks in between. */
void run_under_mpirun(test_job job, test_rank_fn body);

/* ---- In a rank ---- */

void begin_mpi(const test_rank *self, int thread_level);
/* Checks that plait has left nothing in MPI, and finalizes. */
void end_mpi(void);
/* If `transport` is NULL, the job's is used. */
plait_comm *create_from(MPI_Comm mpi_comm, const char *transport);

#endif
