/* A process's part in one job: its roster, and the one background thread that a communicator shares
 * with all that are made from it. */
#ifndef PLAIT_COMM_CONTEXT_H
#define PLAIT_COMM_CONTEXT_H

#include <pthread.h>
#include <stdatomic.h>

#include "comm/plugin.h"
#include "memory/region.h"
#include "net/control_channel.h"
#include "progress/trace.h"

typedef struct plait_context plait_context;

/* Something for the background thread to do. */
typedef struct plait_job {
  struct plait_job *next;
  void (*run)(plait_context *context, struct plait_job *job);
} plait_job;

struct plait_context {
  plait_settings settings;
  plait_peer_table peers;
  plait_isa isa;
  bool ranks_share_cores;
  plait_trace *trace;
  plait_regions *regions;
  uint32_t generation; /* of the process that made it */
  _Atomic int32_t references;

  /* The background thread's, once it runs. */
  uv_loop_t loop;
  plait_connection_manager *connections;
  plait_control_channel *control;
  plait_net_plugin *net_plugin; /* NULL unless MPI is the transport */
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
plait_status plait_context_create(const plait_config *config, const plait_plugin *plugin,
                                  plait_context **context);
/* Starts the thread, which from then on admits peers. */
plait_status plait_context_start(plait_context *context);
void plait_context_release(plait_context *context);

void plait_context_post(plait_context *context, plait_job *job);
/* Runs `function` on the background thread, or here if there is none yet, and passes on its error.
 */
plait_status plait_context_call(plait_context *context, plait_status (*function)(void *argument),
                                void *argument);

#endif
