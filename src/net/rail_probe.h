/* Measures how fast a connection is, by sending zeros on it for about 40 ms or 8 MiB. What an
 * interface reports of its speed is often missing or false, and says nothing of the network behind
 * it. */
#ifndef PLAIT_NET_RAIL_PROBE_H
#define PLAIT_NET_RAIL_PROBE_H

#include <sys/queue.h>

#include "net/poller.h"
#include "socket/stream.h"

typedef struct plait_rail_probe plait_rail_probe;
typedef LIST_HEAD(, plait_rail_probe) plait_rail_probe_list;

/* The rate is in bytes a second, and 0 if the connection broke or delivered nothing. */
typedef void (*plait_rail_probe_finished)(void *user, double rate);

/* Takes the stream, also on failure. The end that sends has a callback, and the end that discards
 * has none. The probe is in `list` until it has ended. */
bool plait_rail_probe_start(plait_rail_probe_list *list, plait_poller *poller, plait_stream stream,
                            plait_rail_probe_finished finished, void *user);

/* No callback follows. */
void plait_rail_probe_stop_all(plait_rail_probe_list *list);

#endif
