/* The plait_alloc memory that a call has exposed to its peers, for them to read and write directly.
 */
#ifndef PLAIT_COLL_ZERO_COPY_H
#define PLAIT_COLL_ZERO_COPY_H

#include "coll/call.h"
#include "link.h"
#include "memory/region.h"

typedef struct {
  int32_t count; /* of the regions that the call has claimed: the input's, the output's */
  struct {
    plait_region *region;
    const char *first, *end; /* around all of it that was exposed, or NULL */
  } claims[2];
} plait_zero_copy;

/* A shorter message is quicker to copy. */
enum { PLAIT_ZERO_COPY_MIN = 2048 };

void plait_zero_copy_begin(plait_zero_copy *zero_copy, plait_regions *regions,
                           const plait_call *call);
/* The result has no region if the span, which may be NULL, lies in none of the claimed ones. */
plait_remote_buffer plait_zero_copy_expose(plait_zero_copy *zero_copy, char *span, size_t bytes);
/* After a failure peers may still be using what was exposed, so their access is revoked. */
void plait_zero_copy_end(plait_zero_copy *zero_copy, bool failed);

#endif
