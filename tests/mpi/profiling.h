/* Counts plait's MPI calls, and makes chosen ones fail, through MPI's profiling interface. */
#ifndef PLAIT_TESTS_MPI_PROFILING_H
#define PLAIT_TESTS_MPI_PROFILING_H

#include <stdatomic.h>

typedef struct {
  atomic_long sends, receives; /* begun, and not cancelled */
  atomic_long requests;        /* that have not been seen to end */
  atomic_long communicators;
  /* For a test to set. */
  _Atomic(const char *) failing_function; /* the function that gets a bad argument */
  int highest_tag;                        /* stands for MPI_TAG_UB, unless 0 */
} mpi_profile;

extern mpi_profile profile;

/* In a rank. */
void check_nothing_pending(void);

#endif
