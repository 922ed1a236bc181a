/* What a call has lent to its peers of the plait_alloc memory that its tensors lie in. */
#ifndef PLAIT_COLL_ZERO_COPY_H
#define PLAIT_COLL_ZERO_COPY_H

#include "coll/call.h"
#include "link.h"
#include "memory/region.h"

typedef struct {
  int32_t count; /* of the regions that the call has claimed: the input's, the output's */
  struct {
    plait_region *region;
    const char *first, *end; /* around all that was lent of it, or NULL */
  } claims[2];
} plait_lending;

/* Less is copied more quickly than it is lent. */
enum { PLAIT_ZERO_COPY_MIN = 2048 };

void plait_lending_begin(plait_lending *lending, plait_regions *regions, const plait_call *call);
/* A loan without a region if the span, which may be NULL, cannot be lent. */
plait_remote_buffer plait_lending_take(plait_lending *lending, char *span, size_t bytes);
/* After a failure peers may still use what was lent, so it is cut off from them. */
void plait_lending_end(plait_lending *lending, bool failed);

#endif
