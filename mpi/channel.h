/* The MPI messages between the two ends of a link. MPI only ever sees buffers of the channel's own:
 * a transfer that has begun cannot be called back, while a call that fails gives the user's memory
 * back at once. One thread uses a channel at a time. */
#ifndef PLAIT_MPI_CHANNEL_H
#define PLAIT_MPI_CHANNEL_H

#include <mpi.h>

#include "link.h"
#include "mpi/error.h"

typedef struct plait_mpi_parcel plait_mpi_parcel;

typedef struct {
  plait_mpi_parcel *first, *last;
} plait_mpi_parcels;

typedef struct {
  MPI_Comm comm;
  int peer;
  int tag, peer_tag; /* each end chooses the one that it receives with */

  plait_mpi_parcel *outgoing; /* for the send that the caller waits for */
  bool sending;               /* it holds a message whose end the caller has yet to hear of */
  plait_mpi_parcels left;     /* sends that nobody waits for */
  size_t left_cost, unconfirmed_cost;
  plait_mpi_parcels inbox;
  uint64_t sent, posted; /* messages and receives, ever */

  bool limited; /* the peer has said that it sends no more than `limit` in all */
  uint64_t limit;
  bool severed;                /* MPI is not called any more */
  const char *failed_function; /* what severed it, if that was an error */
  int failed_code;
} plait_mpi_channel;

/* Takes one with `comm`, `peer` and `tag` set, and posts its first receives. It is to be freed also
 * after a failure. */
plait_status plait_mpi_channel_open(plait_mpi_channel *channel);
/* Once it is quiet or severed. */
void plait_mpi_channel_free(plait_mpi_channel *channel);

/* As in plait_transport. With `leave`, a copy is left with MPI if there is room for it, and then
 * somebody must go on calling plait_mpi_channel_advance while `left` is not empty. */
void *plait_mpi_channel_reserve(plait_mpi_channel *channel);
bool plait_mpi_channel_send(plait_mpi_channel *channel, const void *header, const void *data,
                            size_t bytes, bool leave);
bool plait_mpi_channel_receive(plait_mpi_channel *channel, plait_message *message);
void plait_mpi_channel_release(plait_mpi_channel *channel);
/* After a receive that gave nothing: whether none ever will. */
bool plait_mpi_channel_is_exhausted(const plait_mpi_channel *channel);

/* From now on, advancing takes all of the peer's messages out of MPI. */
void plait_mpi_channel_limit(plait_mpi_channel *channel, uint64_t limit);
/* Whether some transfer has ended or begun. */
bool plait_mpi_channel_advance(plait_mpi_channel *channel);
/* Whether it is limited, and MPI holds no request of it and no message for it. */
bool plait_mpi_channel_is_quiet(const plait_mpi_channel *channel);
/* Gives up on what is under way. What had arrived can still be received. */
void plait_mpi_channel_sever(plait_mpi_channel *channel);

#endif
