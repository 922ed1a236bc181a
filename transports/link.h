/* Messages between two ranks, in order, behind one table of functions. No function blocks, and one
 * thread uses a link at a time. */
#ifndef PLAIT_TRANSPORTS_LINK_H
#define PLAIT_TRANSPORTS_LINK_H

#include <poll.h>

#include "base/common.h"

enum {
  PLAIT_HEADER_BYTES = 40,
  PLAIT_MESSAGE_MAX = 256 * 1024,
  PLAIT_EAGER_LIMIT = 64 * 1024, /* the longest that is sent without a receive waiting for it */
  PLAIT_MAX_PIPELINE_LAG = 2,    /* the most replies that are left unread on purpose */
};

typedef struct {
  const void *header; /* aligned to 8 bytes */
  void *data;         /* NULL until all of it has come */
  size_t bytes;
} plait_message;

/* Something to sleep on. */
typedef struct {
  int descriptor; /* -1: there is none, and the sleeper must look again soon */
  void *watcher;  /* belongs to the background thread */
} plait_waitable;

/* Some bytes in memory from plait_alloc. */
typedef struct {
  const struct plait_region *region;
  char *span;
} plait_remote_buffer;

typedef struct plait_link plait_link;

typedef struct {
  const char *name;

  /* Lends a buffer in which to make the next message, or gives NULL while there is no room. */
  void *(*reserve)(plait_link *link, size_t bytes);
  /* Optional. Lends the data of the message that is being held as that buffer, which is already in
   * this core's cache, or gives NULL. A send of it must follow before any other. */
  void *(*reserve_reply)(plait_link *link, size_t bytes);
  /* `data` is the lent buffer or any memory. Until this gives true, it is repeated with the same
   * arguments; after that the memory is free. */
  bool (*send)(plait_link *link, const void *header, const void *data, size_t bytes);

  /* Optional. Sends a message whose data the peer reads where it lies, or gives false, and then a
   * send can still be tried. `reply`, if it has a region, is where the peer may write its
   * reply, which must then be received `into` that place. Both stay in use until `repaid`. */
  bool (*send_zero_copy)(plait_link *link, const void *header, plait_remote_buffer data,
                         plait_remote_buffer reply, size_t bytes);
  bool (*zero_copy_acknowledged)(plait_link *link);

  /* Shows the oldest message once its header has come, and holds it until it is released.
   * `expected` is its length, or 0 if that is not known yet; a link that was given another length
   * is good for nothing more. `into`, unless NULL, is where the caller wants those bytes: the
   * transport may put them there, or may lend a buffer of its own. */
  bool (*receive)(plait_link *link, size_t expected, void *into, plait_message *message);
  void (*release)(plait_link *link);

  /* Before a sleep until a receive (POLLIN) or a send (POLLOUT) may work: gives the events to poll
   * the descriptor for. The caller must try once more before it sleeps. */
  short (*arm)(plait_link *link, short events);

  /* Whether closing would lose nothing that was sent. No receive may follow. */
  bool (*delivered)(plait_link *link);
  void (*close)(plait_link *link);
} plait_transport;

struct plait_link {
  const plait_transport *transport;
  plait_waitable waitable;
  /* The directions in which waiting is useless, since the peer has closed the link or broken its
   * rules. What had arrived can still be received. */
  short ended;
  const char *fault;    /* set as well if the cause lies in this process; a literal */
  uint64_t bytes_moved; /* by parts of messages, so that a slow link counts as progress */
};

#endif
