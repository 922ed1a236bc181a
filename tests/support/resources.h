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

/* It first lets libuv make the pipe that it keeps for the life of the process. */
test_resources held_resources(void);
/* In a rank: fails unless the process holds just what it did. */
void check_resources(test_resources before);

/* Shared pages included. */
size_t resident_bytes(void);
/* What malloc has given out and not got back. */
size_t allocated_bytes(void);
/* Of all threads. */
double processor_seconds(void);

#endif
