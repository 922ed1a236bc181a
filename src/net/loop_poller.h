/* A poller whose callbacks run on a libuv loop. */
#ifndef PLAIT_NET_LOOP_POLLER_H
#define PLAIT_NET_LOOP_POLLER_H

#include <uv.h>

#include "net/loop_thread.h"
#include "net/poller.h"

/* It may be freed as soon as its watches are closed. Their memory goes when the loop next runs. */
typedef struct {
  plait_poller poller;
  uv_loop_t *loop;
  plait_owner thread;
  int watch_count;
} plait_loop_poller;

void plait_loop_poller_init(plait_loop_poller *poller, uv_loop_t *loop);

#endif
