/* The MPI sends and receives between the two ends of one link. MPI is only ever given the channel's
 * own buffers, because an MPI transfer that has begun cannot be cancelled, while a plait call that
 * fails must hand the user's memory back at once. The link's lock guards the channel. */
#ifndef PLAIT_MPI_CHANNEL_H
#define PLAIT_MPI_CHANNEL_H

#include <mpi.h>

#include "link.h"
#include "mpi/error.h"

/* One message, and the MPI request that sends or receives it. */
typedef struct plait_mpi_buffer plait_mpi_buffer;

typedef struct {
  plait_mpi_buffer *first, *last;
} plait_mpi_buffer_queue;

typedef struct {
  MPI_Comm comm;
  int peer;
  int tag, peer_tag; /* each end chooses the tag that it receives with */

  plait_mpi_buffer *outgoing;      /* for the send that the caller waits for */
  bool sending;                    /* the caller has not yet been told that this send completed */
  plait_mpi_buffer_queue buffered; /* sends that nobody waits for, as with MPI_Bsend */
  size_t buffered_bytes;           /* the memory that those take */
  size_t unconfirmed_bytes;        /* sent from `outgoing` since its last synchronous send */
  plait_mpi_buffer_queue receives; /* posted or completed, oldest first */
  uint64_t sent, posted;           /* how many sends and receives it has started in all */

  bool draining;               /* the peer has stopped sending */
  uint64_t peer_sent;          /* while draining: how many messages the peer sent in all */
  bool abandoned;              /* it starts and tests no more MPI requests */
  const char *failed_function; /* if an error was the reason for abandoning it */
  int failed_code;
} plait_mpi_channel;

/* Posts the first receives. The caller has set `comm`, `peer` and `tag`, and must free the channel
 * even if this fails. */
plait_status plait_mpi_channel_open(plait_mpi_channel *channel);
/* The channel must be drained or abandoned, unless it never opened. */
void plait_mpi_channel_free(plait_mpi_channel *channel);

/* These four work as in plait_transport. With `may_buffer`, a send copies its message and returns
 * true at once if there is room. Somebody must then keep calling plait_mpi_channel_progress until
 * `buffered` is empty. */
void *plait_mpi_channel_reserve(plait_mpi_channel *channel);
bool plait_mpi_channel_send(plait_mpi_channel *channel, const void *header, const void *data,
                            size_t bytes, bool may_buffer);
bool plait_mpi_channel_receive(plait_mpi_channel *channel, plait_message *message);
void plait_mpi_channel_release(plait_mpi_channel *channel);
/* After a receive that returned false: whether every later one will too. */
bool plait_mpi_channel_is_exhausted(const plait_mpi_channel *channel);

/* Records that the peer has stopped after `peer_sent` messages. From now on, progress receives all
 * of them into the channel's buffers, whether or not the caller asks for them. */
void plait_mpi_channel_drain(plait_mpi_channel *channel, uint64_t peer_sent);
/* Tests the requests that the caller does not wait for. True if a transfer completed or began. */
bool plait_mpi_channel_progress(plait_mpi_channel *channel);
/* Whether draining is complete: MPI holds no request of this channel and no message for it. */
bool plait_mpi_channel_is_drained(const plait_mpi_channel *channel);
/* Gives up on the transfers in flight. Messages that had arrived can still be received. */
void plait_mpi_channel_abandon(plait_mpi_channel *channel);

#endif
