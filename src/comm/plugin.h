/* The interface through which libplait_mpi gives the core its ranks, its allgather and its
 * transport. It is not for users: it changes without notice, and both libraries must have the same
 * version. */
#ifndef PLAIT_COMM_PLUGIN_H
#define PLAIT_COMM_PLUGIN_H

#include <plait/plait.h>
#include <uv.h>

#include "link.h"

/* Moves the data between hosts, for all the communicators of a context. */
typedef struct plait_net_plugin {
  /* Called on the control thread. `comm` is the communicator's id. `p2p` says that the link is
   * for send and receive, and not for collectives. `tcp` is a TCP link to the peer, which the
   * plugin owns from now on, even if this fails. */
  plait_status (*open_link)(struct plait_net_plugin *net_plugin, uint64_t comm, int32_t peer,
                            bool p2p, plait_link *tcp, plait_link **link);
  /* Called on the control thread once every link is closed. It closes its libuv handles. */
  void (*stop)(struct plait_net_plugin *net_plugin);
  /* Called once the event loop has ended. */
  void (*free)(struct plait_net_plugin *net_plugin);

  /* Set by the core. The plugin calls it on the control thread when a link has broken. */
  void (*failed)(void *user, uint64_t comm, int32_t peer, const char *message);
  void *user;
} plait_net_plugin;

/* Replaces the launcher and the store. It is used only while the communicator is being created,
 * and only on the calling thread. */
typedef struct {
  const char *version; /* PLAIT_VERSION; the first member in every version */
  int32_t rank, size;
  void *user;
  plait_status (*allgather)(void *user, const void *mine, void *all, size_t bytes_each);
  /* Called only with PLAIT_TRANSPORT=mpi, before the event loop runs. */
  plait_status (*open_net_plugin)(void *user, uv_loop_t *loop, plait_net_plugin **net_plugin);
} plait_plugin;

PLAIT_API plait_status plait_private_comm_create(const plait_config *config,
                                                 const plait_plugin *plugin, plait_comm **comm);
/* Sets this thread's last error, for a plugin that cannot call the hidden plait_error_set. */
PLAIT_API void plait_private_error_set(const char *message);

#endif
