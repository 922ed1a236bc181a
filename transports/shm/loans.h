/* The regions that the two ends of a link have mapped of each other, and the link's socket, over
 * which their descriptors travel between the wake-ups. */
#ifndef PLAIT_SHM_LOANS_H
#define PLAIT_SHM_LOANS_H

#include "link.h"
#include "socket/stream.h"

enum { PLAIT_LOAN_ENTRIES = 512 };

/* A place in a region of the sender's, as it travels. */
typedef struct {
  uint32_t entry;     /* PLAIT_LOAN_ENTRIES: nowhere */
  uint32_t announced; /* how many regions the receiver must have heard of to know it */
  uint64_t offset;
} plait_place;

/* It starts zeroed but for the stream. */
typedef struct {
  plait_stream stream;
  uint32_t announced, heard;
  bool unmappable;                  /* a region came that this process could not map */
  struct plait_loan_entry *entries; /* made for the first loan either way */
} plait_loans;

/* Wakes the peer. */
void plait_loans_ring(plait_loans *loans);
/* Takes in what the socket has. False once the peer is gone, or a region cannot be mapped. */
bool plait_loans_listen(plait_loans *loans);

/* Makes sure that the peer knows the region, for the message `sent`. False if it cannot now. An
 * entry is given to another region only when the peer has `released` the last message that used it.
 */
bool plait_loans_offer(plait_loans *loans, plait_remote_buffer loan, uint32_t sent,
                       uint32_t released, plait_place *place);
/* NULL unless the place lies in a region that the peer has offered. */
char *plait_loans_find(plait_loans *loans, plait_place place, size_t bytes);

void plait_loans_close(plait_loans *loans);

#endif
