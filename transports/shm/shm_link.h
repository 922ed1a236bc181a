/* A link through shared memory. A Unix socket goes with it, which wakes a sleeping peer, and whose
 * closing tells that the peer is gone. */
#ifndef PLAIT_SHM_SHM_LINK_H
#define PLAIT_SHM_SHM_LINK_H

#include <plait/plait.h>

#include "link.h"
#include "socket/stream.h"

/* The segment for one link, to be handed to the peer. */
plait_status plait_shm_link_prepare(int *segment);
/* Takes the stream and the segment, also on failure. `dialled` is true at one end. */
plait_status plait_shm_link_open(plait_stream stream, int segment, bool dialled, plait_link **link);

#endif
