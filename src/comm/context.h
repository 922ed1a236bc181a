/* A context is a process's part in one job: the settings, the peer table and the
 * connections. plait_comm_create makes one, and the communicators that are split or shrunk from
 * its communicator share it. A communicator that is grown has a new one. */
#ifndef PLAIT_COMM_CONTEXT_H
#define PLAIT_COMM_CONTEXT_H

#include "comm/admission.h"
#include "comm/control_thread.h"
#include "comm/plugin.h"
#include "memory/region.h"
#include "net/control_channel.h"
#include "net/rail_finder.h"
#include "progress/trace.h"

typedef struct plait_context {
  _Atomic int32_t references; /* one for each communicator */

  /* These do not change once it is made. */
  plait_settings settings;
  plait_peer_table peers;
  plait_isa isa;
  int32_t ranks_per_core; /* of this host, rounded up */
  plait_trace *trace;
  plait_regions *regions;
  plait_admission *admission;
  uint32_t generation; /* of the process that made it */

  plait_control_thread *control_thread;
  /* The control thread's. dispatch.c opens them. */
  plait_connection_manager *connections;
  plait_control_channel *control_channel;
  plait_rail_finder *rail_finder;
  plait_net_plugin *net_plugin; /* NULL unless MPI is the transport */
  plait_comm *comms;
  struct plait_context *next_surveyed;
  void (*leave_surveys)(struct plait_context *context); /* NULL until it has joined them */

  plait_mutex address_texts_lock;
  char **address_texts; /* by rank, made when plait_comm_get_peer asks for them */
} plait_context;

/* As plait_settings_read. It also readies the process for descriptors, and so comes first. */
plait_status plait_context_read_settings(const plait_config *config, plait_settings *settings);
/* Copies the settings and finds the other ranks. The context has one reference, and nothing on its
 * control thread's loop yet. It shares the regions and the admission of the `predecessor` from
 * which it is grown. That and `plugin` may be NULL. */
plait_status plait_context_create(const plait_settings *settings, const plait_plugin *plugin,
                                  const plait_context *predecessor, plait_context **context);
void plait_context_release(plait_context *context);

/* When a thread of this process began the start-up that it is still in, or 0. Where several start
 * at once, it knows of one at most. */
plait_time plait_start_up_began(void);

#endif
