/* Makes one of the library's calls to the system, libuv or OpenSSL fail. A call is known by the
 * stack that leads to it, since threads and retries make its place in time differ from run to run.
 */
#ifndef PLAIT_TESTS_FAULTS_STARTUP_SABOTEUR_H
#define PLAIT_TESTS_FAULTS_STARTUP_SABOTEUR_H

#include <stdint.h>

enum { MOST_FAULTS = 2048 };

/* In memory that outlasts the ranks, which as forks of one process have the same addresses. */
typedef struct {
  int count;
  uint64_t stacks[MOST_FAULTS];
  char last[256]; /* the function, and its callers as offsets for addr2line */
} fault_record;

/* Fails the first call that `record` lacks, and adds it. NULL only counts allocations. */
void saboteur_start(fault_record *record);
/* Gives the number of blocks that the library allocated meanwhile, and has not freed. */
int saboteur_stop(void);

#endif
