/* How libplait_mpi lends the core its ranks, its allgather and its transport. This is no interface
 * for users: it changes without notice, and both libraries must be of one version. */
#ifndef PLAIT_COMM_PLUGIN_H
#define PLAIT_COMM_PLUGIN_H

#include <plait/plait.h>
#include <uv.h>

#include "link.h"

/* Moves the data between hosts, for all the communicators of a node. */
typedef struct plait_net_plugin {
  /* On the loop's thread. `side` is a TCP link to the peer, which it takes, also on failure. */
  plait_status (*open_link)(struct plait_net_plugin *net_plugin, uint64_t comm, int32_t peer,
                            bool mail, plait_link *side, plait_link **link);
  /* On the loop's thread, once every link is closed: closes its handles. */
  void (*stop)(struct plait_net_plugin *net_plugin);
  /* Once the loop has ended. */
  void (*free)(struct plait_net_plugin *net_plugin);

  /* Set by the core, and called on the loop's thread when a link has broken. */
  void (*failed)(void *user, uint64_t comm, int32_t peer, const char *message);
  void *user;
} plait_net_plugin;

/* It is used only while the communicator is being made, on the calling thread. */
typedef struct {
  const char *version; /* PLAIT_VERSION; first in every version */
  int32_t rank, size;
  void *user;
  plait_status (*allgather)(void *user, const void *mine, void *all, size_t bytes_each);
  /* Called under PLAIT_TRANSPORT=mpi, before the loop runs. */
  plait_status (*open_net_plugin)(void *user, uv_loop_t *loop, plait_net_plugin **net_plugin);
} plait_plugin;

PLAIT_API plait_status plait_private_comm_create(const plait_config *config,
                                                 const plait_plugin *plugin, plait_comm **comm);
/* The guest's plait_error_set. */
PLAIT_API void plait_private_error_set(const char *message);

#endif
