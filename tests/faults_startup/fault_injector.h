/* Makes one allocation or system call fail, of plait's or of a library under it. A call is known by
 * the stack that leads to it, since threads and retries make its place in time differ from run to
 * run. */
#ifndef PLAIT_TESTS_FAULTS_STARTUP_FAULT_INJECTOR_H
#define PLAIT_TESTS_FAULTS_STARTUP_FAULT_INJECTOR_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { MAX_FAULTS = 16384 };

/* In memory that outlasts the ranks, which as forks of one process have the same addresses. */
typedef struct {
  bool rendezvous_only; /* no call fails once the ranks have found each other */
  bool in_openssl;      /* only its calls fail; otherwise all but its */
  int stride;           /* above 1: only about one in so many of them */
  atomic_int failed;    /* ranks, in this run */
  int fatal; /* ends of the process in a library, for a cause that docs/failures.md lists */
  int count, seen, calls_before;
  uint64_t stacks[MAX_FAULTS];
  char last[200]; /* the function, and its callers as offsets for addr2line */
} fault_record;

/* Once, before the ranks are forked. */
void fault_injector_prepare(const fault_record *record);
/* Fails the first call that `record` lacks, and adds it. NULL only counts allocations. */
void fault_injector_start(fault_record *record);
/* Whether the call that `name` stands for fails now, in which case errno is `code`. */
bool fault_injector_fails(const char *name, int code);
/* Gives the number of blocks that were allocated meanwhile, outside OpenSSL, and not freed. */
int fault_injector_stop(void);

#endif
