/* A link between two processes of one host, through shared memory. It also has a Unix socket, which
 * wakes a sleeping peer, carries the descriptors for zero-copy sends, and closes when the peer
 * dies. */
#ifndef PLAIT_SHM_SHM_LINK_H
#define PLAIT_SHM_SHM_LINK_H

#include <plait/plait.h>

#include "link.h"
#include "socket/stream.h"

/* Creates the shared segment of one link. One end calls this, and passes the descriptor to the
 * other. */
plait_status plait_shm_link_prepare(int *segment);
/* Takes ownership of the stream and the segment, also on failure. `dialled` must be true at one end
 * and false at the other. */
plait_status plait_shm_link_open(plait_stream stream, int segment, bool dialled, plait_link **link);
/* Both ends of a new link call this if it is for send and receive. `local_ranks` is how many ranks
 * of the communicator are on this host. */
void plait_shm_link_use_for_p2p(plait_link *link, int32_t local_ranks);

#endif
