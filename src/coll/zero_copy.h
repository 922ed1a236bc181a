/* The plait_alloc memory that a call has exposed to its peers, for them to read and write directly.
 */
#ifndef PLAIT_COLL_ZERO_COPY_H
#define PLAIT_COLL_ZERO_COPY_H

#include "coll/call.h"
#include "memory/region.h"
#include "progress/traffic.h"

/* It starts zeroed, and serves one call after another. */
typedef struct {
  int32_t count; /* of the regions that the call has claimed: the input's, the output's */
  plait_region *claims[2];
  /* The buffers of the sends that are not known to be acknowledged, oldest first. Peers access no
   * other part of the tensors. */
  struct plait_exposed_buffer *exposed;
  size_t exposed_count, exposed_capacity;
} plait_zero_copy;

/* A shorter message is quicker to copy. */
enum { PLAIT_ZERO_COPY_MIN = 2048 };

void plait_zero_copy_begin(plait_zero_copy *zero_copy, plait_regions *regions,
                           const plait_call *call);

typedef struct {
  plait_link *link;
  int32_t peer;
  const void *header;
  char *data;  /* may be NULL */
  char *reply; /* where the peer may write its reply, or NULL */
  size_t bytes;
} plait_zero_copy_message;

/* False if nothing was sent, as when the data lies in none of the claimed regions. */
bool plait_zero_copy_send(plait_zero_copy *zero_copy, plait_traffic *traffic,
                          const plait_zero_copy_message *message);
/* A rank that has yet to acknowledge a send, or -1. */
int32_t plait_zero_copy_unacknowledged(plait_zero_copy *zero_copy);
/* Ends the claims. If the call has failed, peers may still be using the buffers of sends that they
 * have not acknowledged, so their access to those is revoked. */
void plait_zero_copy_end(plait_zero_copy *zero_copy);
void plait_zero_copy_free(plait_zero_copy *zero_copy);

#endif
