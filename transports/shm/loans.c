/* A region is handed to a peer when it is first lent, and stays mapped there until its entry is
 * needed for another. */
#include "shm/loans.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/descriptor.h"
#include "memory/region.h"
#include "memory/segment.h"

typedef struct plait_loan_entry {
  uint64_t own_region; /* the id of the one that the peer has here, or 0 */
  uint32_t announced, last_message;
  char *peer_memory;
  size_t peer_bytes;
} entry;

/* Everything on the socket is one of these. Without a descriptor it is only a wake-up. */
typedef struct {
  uint64_t entry, bytes;
} record;

static bool has_entries(plait_loans *loans) {
  if (!loans->entries) loans->entries = calloc(PLAIT_LOAN_ENTRIES, sizeof(entry));
  return loans->entries != NULL;
}

void plait_loans_ring(plait_loans *loans) {
  /* A full socket wakes the peer as well, and a closed one is noticed by whoever waits. */
  (void)plait_stream_send(&loans->stream, &(struct iovec){&(record){0}, sizeof(record)}, 1);
}

static bool map_offered(plait_loans *loans, record offer, int descriptor) {
  void *memory = NULL;
  if (offer.entry >= PLAIT_LOAN_ENTRIES || !has_entries(loans) ||
      plait_segment_map(descriptor, offer.bytes, &memory) != PLAIT_OK)
    return false;
  entry *e = &loans->entries[offer.entry];
  if (e->peer_memory) munmap(e->peer_memory, e->peer_bytes);
  e->peer_memory = memory;
  e->peer_bytes = offer.bytes;
  loans->heard++;
  return true;
}

bool plait_loans_listen(plait_loans *loans) {
  for (;;) {
    record got = {0};
    int descriptor = -1;
    ssize_t size = plait_stream_outcome(
        plait_receive_descriptor(loans->stream.descriptor, &got, sizeof got, &descriptor));
    bool sound = size == sizeof got && (got.bytes == 0 || map_offered(loans, got, descriptor));
    plait_close(descriptor);
    loans->unmappable |= size == sizeof got && !sound;
    if (!sound) return size == 0;
  }
}

static entry *announce(plait_loans *loans, const plait_region *region, uint32_t sent,
                       uint32_t released) {
  record offer = {loans->announced % PLAIT_LOAN_ENTRIES, region->bytes};
  entry *e = &loans->entries[offer.entry];
  bool in_use = e->own_region && e->last_message - released <= sent - released;
  if (in_use || plait_send_descriptor(loans->stream.descriptor, &offer, sizeof offer,
                                      region->descriptor) != sizeof offer)
    return NULL;
  e->own_region = region->id;
  e->announced = ++loans->announced;
  return e;
}

bool plait_loans_offer(plait_loans *loans, plait_remote_buffer loan, uint32_t sent,
                       uint32_t released, plait_place *place) {
  if (!has_entries(loans)) return false;
  entry *e = loans->entries, *end = e + PLAIT_MIN(loans->announced, PLAIT_LOAN_ENTRIES);
  while (e < end && e->own_region != loan.region->id) e++;
  if (e == end) e = announce(loans, loan.region, sent, released);
  if (!e) return false;
  e->last_message = sent;
  *place = (plait_place){(uint32_t)(e - loans->entries), e->announced,
                         (uint64_t)(loan.span - loan.region->memory)};
  return true;
}

char *plait_loans_find(plait_loans *loans, plait_place place, size_t bytes) {
  if (place.announced > loans->heard) plait_loans_listen(loans);
  if (place.announced > loans->heard || !loans->entries || place.entry >= PLAIT_LOAN_ENTRIES)
    return NULL;
  const entry *e = &loans->entries[place.entry];
  bool inside = place.offset < e->peer_bytes && bytes <= e->peer_bytes - place.offset;
  return inside ? e->peer_memory + place.offset : NULL;
}

void plait_loans_close(plait_loans *loans) {
  for (size_t i = 0; loans->entries && i < PLAIT_LOAN_ENTRIES; i++)
    if (loans->entries[i].peer_memory)
      munmap(loans->entries[i].peer_memory, loans->entries[i].peer_bytes);
  free(loans->entries);
  plait_stream_close(&loans->stream);
}
