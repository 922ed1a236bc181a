/* A segment is memory that processes share by passing its descriptor. It needs no room in /dev/shm,
 * and is freed when its last descriptor and mapping are gone. */
#ifndef PLAIT_MEMORY_SEGMENT_H
#define PLAIT_MEMORY_SEGMENT_H

#include <plait/plait.h>

/* The memory is zeroed, and each page is allocated when it is first touched. On failure
 * `*descriptor` is -1. */
plait_status plait_segment_create(size_t bytes, int *descriptor);
/* Refuses a segment that is shorter than `bytes`, or that a peer could shorten. */
plait_status plait_segment_map(int descriptor, size_t bytes, void **memory);

#endif
