/* What this process holds, for tests that look for leaks. */
#ifndef PLAIT_TESTS_RESOURCES_H
#define PLAIT_TESTS_RESOURCES_H

#include <stddef.h>

/* Sanitizers slow a process down, and keep memory that it has freed. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED 1
#else
#define SANITIZED 0
#endif

typedef struct test_resources {
  int descriptors;
  int threads;
  int segments; /* mappings of a memfd */
} test_resources;

/* Counts what the process holds. It first lets libuv create the pipe that libuv never closes, so
 * that the pipe does not look like a leak later. */
test_resources held_resources(void);
/* In a rank: fails unless the process holds exactly what it held `before`. */
void check_resources(test_resources before);

/* The resident set size, shared pages included. */
size_t resident_bytes(void);
/* What malloc has given out and not got back. */
size_t allocated_bytes(void);
/* The CPU time that all of the process's threads have used. */
double processor_seconds(void);

#endif
