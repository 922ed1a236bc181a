/* A process's part in one job: its roster, and the one background thread that a communicator shares
 * with all that are made from it. */
#ifndef PLAIT_COMM_NODE_H
#define PLAIT_COMM_NODE_H

#include <pthread.h>
#include <stdatomic.h>

#include "comm/guest.h"
#include "comm/wires.h"
#include "engine/trace.h"
#include "shm/region.h"

typedef struct plait_node plait_node;

/* Something for the background thread to do. */
typedef struct plait_job {
  struct plait_job *next;
  void (*run)(plait_node *node, struct plait_job *job);
} plait_job;

struct plait_node {
  plait_settings settings;
  plait_roster roster;
  plait_isa isa;
  bool ranks_share_cores;
  plait_trace *trace;
  plait_regions *regions;
  uint32_t generation; /* of the process that made it */
  _Atomic int32_t references;

  /* The background thread's, once it runs. */
  uv_loop_t loop;
  plait_switchboard *switchboard;
  plait_wires *wires;
  plait_carrier *carrier; /* NULL unless MPI is the transport */
  plait_comm *comms;

  bool has_loop, has_wake, has_thread;
  pthread_t thread;
  uv_async_t wake;
  pthread_mutex_t lock; /* over the rest */
  pthread_cond_t answered;
  plait_job *jobs, *last_job;
  char **address_texts; /* by rank, made when asked for */
};

/* Reads the settings and finds the other ranks. The node has one reference. `guest` may be NULL. */
plait_status plait_node_create(const plait_config *config, const plait_guest *guest,
                               plait_node **node);
/* Starts the thread, which from then on admits peers. */
plait_status plait_node_start(plait_node *node);
void plait_node_release(plait_node *node);

void plait_node_post(plait_node *node, plait_job *job);
/* Runs `function` on the background thread, or here if there is none yet, and passes on its error.
 */
plait_status plait_node_call(plait_node *node, plait_status (*function)(void *argument),
                             void *argument);

#endif
