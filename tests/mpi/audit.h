/* What plait asks of MPI, as MPI's profiling interface shows it. */
#ifndef PLAIT_TESTS_MPI_AUDIT_H
#define PLAIT_TESTS_MPI_AUDIT_H

#include <stdatomic.h>

typedef struct {
  atomic_long sends, receives; /* begun, and not cancelled */
  atomic_long requests;        /* that have not been seen to end */
  atomic_long communicators;
  /* For a test to set. */
  _Atomic(const char *) sabotaged; /* the function that gets a bad argument */
  int highest_tag;                 /* stands for MPI_TAG_UB, unless 0 */
} mpi_audit;

extern mpi_audit audit;

/* In a rank. */
void check_nothing_pending(void);

#endif
