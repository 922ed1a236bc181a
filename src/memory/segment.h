/* Memory that processes share: a sealed memfd, which needs no room in /dev/shm and goes with its
 * last mapping. */
#ifndef PLAIT_MEMORY_SEGMENT_H
#define PLAIT_MEMORY_SEGMENT_H

#include <plait/plait.h>

/* Zeroed. Its pages are taken as they are first touched. */
plait_status plait_segment_create(size_t bytes, int *descriptor);
/* Refuses a segment that is shorter than `bytes`, or that a peer could shorten. */
plait_status plait_segment_map(int descriptor, size_t bytes, void **memory);

#endif
