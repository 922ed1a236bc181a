/* The executor's working memory. Its size depends on the length of a message, not of a tensor. It
 * is kept from one call to the next. */
#ifndef PLAIT_COLL_SCRATCH_H
#define PLAIT_COLL_SCRATCH_H

#include "coll/chunking.h"
#include "link.h"

/* For the reducer, and for packing data that is not back to back. Only the pages in use are ever
 * touched. */
typedef struct {
  _Alignas(4096) char workspace[PLAIT_REDUCE_WORKSPACE];
  char source[PLAIT_TCP_MESSAGE_MAX], target[PLAIT_TCP_MESSAGE_MAX];
} plait_staging;

/* Only a plan's first stages, up to this many, may have buffers. */
enum { PLAIT_MOST_BUFFERS = 2 * PLAIT_DEPTH_MAX + 8 };

typedef struct {
  plait_staging *staging;
  char *memory;
  size_t capacity;
  /* A stage that writes neither tensor has a circular buffer, with room for the chunks in flight.
   */
  struct {
    size_t start, stride;
    uint64_t depth;
  } buffers[PLAIT_MOST_BUFFERS];
} plait_scratch;

/* Once, on a zeroed one. */
plait_status plait_scratch_init(plait_scratch *scratch);
/* For each call. */
plait_status plait_scratch_prepare(plait_scratch *scratch, const plait_chunking *chunking,
                                   uint64_t lag);
void plait_scratch_free(plait_scratch *scratch);

/* Finds `range` of `chunk` in the buffer of the stage `writer`. */
void plait_scratch_slice(const plait_scratch *scratch, plait_slice *slice,
                         const plait_chunking *chunking, int32_t writer, uint64_t chunk,
                         plait_range range);

#endif
