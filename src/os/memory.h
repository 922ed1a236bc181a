/* Shared memory that has no name in any file system, and what the machine has of memory. */
#ifndef PLAIT_OS_MEMORY_H
#define PLAIT_OS_MEMORY_H

#include <stddef.h>
#include <stdint.h>

/* Returns the descriptor of zeroed shared memory whose size no process can change, or -1. The
 * descriptor closes on exec. */
int plait_os_shared_memory_create(size_t bytes);
/* 1 if a process could still make the memory shorter, 0 if none can, or -1. */
int plait_os_shared_memory_can_shrink(int descriptor);
/* Frees the pages even if other processes have them mapped. Those then read zeros. */
int plait_os_shared_memory_discard(int descriptor, size_t bytes);

/* Replaces the mapping at `memory` by a copy-on-write mapping of the shared memory from `offset`
 * on, without reserving swap for it. */
int plait_os_remap_copy_on_write(void *memory, size_t bytes, int descriptor, size_t offset);
/* A forked child will not inherit this mapping. */
int plait_os_exclude_from_fork(void *memory, size_t bytes);

/* The bytes of RAM and swap together, or 0 if the system does not say. */
uint64_t plait_os_total_memory(void);

#endif
