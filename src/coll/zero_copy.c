/* Claims a call's regions, and remembers which of their bytes a peer may still access. Links hold
 * few messages, so those bytes do not grow with the tensor. */
#include "coll/zero_copy.h"

#include <stdlib.h>

typedef struct plait_exposed_buffer {
  plait_region *region;
  const char *span;
  size_t bytes;
  plait_link *link;
  int32_t peer;
  uint32_t message; /* the link's number for the send */
} exposed_buffer;

void plait_zero_copy_begin(plait_zero_copy *zero_copy, plait_regions *regions,
                           const plait_call *call) {
  const plait_view *views[] = {call->in.views, call->out.views};
  for (size_t i = 0; i < PLAIT_LENGTH(views); i++) {
    plait_region *region = views[i] ? plait_regions_find(regions, views[i]->base) : NULL;
    if (region && plait_region_claim(region)) zero_copy->claims[zero_copy->count++] = region;
  }
}

static plait_region *find_claim(const plait_zero_copy *zero_copy, const char *span, size_t bytes) {
  for (int32_t i = 0; i < zero_copy->count; i++)
    if (plait_region_holds(zero_copy->claims[i], span, bytes)) return zero_copy->claims[i];
  return NULL;
}

static bool is_acknowledged(const exposed_buffer *buffer) {
  return buffer->link->transport->zero_copy_acknowledged(buffer->link, buffer->message);
}

static void forget_acknowledged(plait_zero_copy *zero_copy) {
  size_t kept = 0;
  for (size_t i = 0; i < zero_copy->exposed_count; i++)
    if (!is_acknowledged(&zero_copy->exposed[i]))
      zero_copy->exposed[kept++] = zero_copy->exposed[i];
  zero_copy->exposed_count = kept;
}

/* For the two buffers of one send. The array grows unless half of it can be freed, so that it is
 * not searched at every send. */
static bool make_room(plait_zero_copy *zero_copy) {
  if (zero_copy->exposed_count + 2 <= zero_copy->exposed_capacity) return true;
  forget_acknowledged(zero_copy);
  if (zero_copy->exposed_count < zero_copy->exposed_capacity / 2) return true;
  size_t capacity = PLAIT_MAX(2 * zero_copy->exposed_capacity, 64);
  exposed_buffer *larger = realloc(zero_copy->exposed, capacity * sizeof *larger);
  if (!larger) return false;
  zero_copy->exposed = larger;
  zero_copy->exposed_capacity = capacity;
  return true;
}

bool plait_zero_copy_send(plait_zero_copy *zero_copy, plait_traffic *traffic,
                          const plait_zero_copy_message *message) {
  exposed_buffer data = {.region = find_claim(zero_copy, message->data, message->bytes),
                         .span = message->data,
                         .bytes = message->bytes,
                         .link = message->link,
                         .peer = message->peer};
  plait_region *reply_region = find_claim(zero_copy, message->reply, message->bytes);
  if (!data.region || !make_room(zero_copy) ||
      !plait_traffic_send_zero_copy(traffic, message->link, message->header,
                                    (plait_remote_buffer){data.region, message->data},
                                    (plait_remote_buffer){reply_region, message->reply},
                                    message->bytes, &data.message))
    return false;
  zero_copy->exposed[zero_copy->exposed_count++] = data;
  if (reply_region && message->reply != message->data) {
    exposed_buffer reply = data;
    reply.region = reply_region;
    reply.span = message->reply;
    zero_copy->exposed[zero_copy->exposed_count++] = reply;
  }
  return true;
}

int32_t plait_zero_copy_unacknowledged(plait_zero_copy *zero_copy) {
  for (; zero_copy->exposed_count > 0; zero_copy->exposed_count--) {
    const exposed_buffer *newest = &zero_copy->exposed[zero_copy->exposed_count - 1];
    if (!is_acknowledged(newest)) return newest->peer;
  }
  return -1;
}

static int compare_addresses(const void *a, const void *b) {
  uintptr_t left = (uintptr_t)((const exposed_buffer *)a)->span,
            right = (uintptr_t)((const exposed_buffer *)b)->span;
  return (left > right) - (left < right);
}

static void revoke_unacknowledged(plait_zero_copy *zero_copy) {
  forget_acknowledged(zero_copy);
  qsort(zero_copy->exposed, zero_copy->exposed_count, sizeof(exposed_buffer), compare_addresses);
  for (size_t i = 0; i < zero_copy->exposed_count; i++) {
    const exposed_buffer *buffer = &zero_copy->exposed[i];
    plait_region_revoke(buffer->region, buffer->span, buffer->bytes);
  }
  zero_copy->exposed_count = 0;
}

void plait_zero_copy_end(plait_zero_copy *zero_copy) {
  if (zero_copy->exposed_count > 0) revoke_unacknowledged(zero_copy);
  while (zero_copy->count > 0) plait_region_unclaim(zero_copy->claims[--zero_copy->count]);
}

void plait_zero_copy_free(plait_zero_copy *zero_copy) { free(zero_copy->exposed); }
