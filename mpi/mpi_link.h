/* A link whose messages go through MPI. A work queue's driver uses it like any other link. The
 * network plugin makes progress on it in the background, as the kernel does for a socket. */
#ifndef PLAIT_MPI_MPI_LINK_H
#define PLAIT_MPI_MPI_LINK_H

#include "base/mutex.h"
#include "mpi/channel.h"

typedef struct {
  plait_link link;
  /* Asks for a call of plait_mpi_link_progress: soon, or if `urgent` at once. Any thread may call
   * it, and holds `lock` while it does. */
  void (*request_progress)(void *user, bool urgent);
  void *user;
  bool p2p; /* it carries send and receive, whose eager messages must not wait for the receiver */

  plait_mutex lock; /* guards the fields below */
  plait_link *tcp;  /* carries one OPEN and one SHUTDOWN message in each direction */
  plait_mpi_channel channel;
  int32_t next_message; /* which of those two this end sends next */
  bool has_peer_tag;    /* the peer's OPEN has arrived */
  bool shutting_down;   /* no new send may start */
  bool closed;          /* the core has closed the link and no longer uses it */
  bool finalized;       /* MPI may no longer be called */
  bool used_after_finalize, fault_reported;
} plait_mpi_link;

/* What plait_mpi_link_progress found. */
typedef struct {
  bool progressed;          /* a transfer completed or began */
  bool busy;                /* something is in flight that needs further progress */
  bool expects_tcp_message; /* the TCP link must still be watched */
  bool finished;            /* the link no longer needs MPI */
  bool abandoned, closed;
} plait_mpi_link_state;

/* The caller has set `request_progress`, `user`, `p2p`, `tcp` and the channel's `comm`, `peer` and
 * `tag`, and must free the link even if this fails. */
plait_status plait_mpi_link_open(plait_mpi_link *link);
void plait_mpi_link_free(plait_mpi_link *link);

/* Handles what has arrived on the TCP link. */
void plait_mpi_link_read_tcp(plait_mpi_link *link);
/* With `shut_down`, the link starts to shut down even if the core has not closed it. */
plait_mpi_link_state plait_mpi_link_progress(plait_mpi_link *link, bool shut_down);
/* If the link has broken through a fault at this end, describes it and returns true, once. */
bool plait_mpi_link_take_fault(plait_mpi_link *link, plait_mpi_text *fault);
/* Abandons what is still in flight. The link makes no MPI call afterwards. */
void plait_mpi_link_finalize(plait_mpi_link *link);

#endif
