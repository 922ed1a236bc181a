/* A link whose messages go through MPI. The lane's driver uses it as any other, and the carrier
 * does in the background what a kernel does for a socket. */
#ifndef PLAIT_MPI_MPI_LINK_H
#define PLAIT_MPI_MPI_LINK_H

#include <pthread.h>

#include "mpi/channel.h"

typedef struct {
  plait_link link;
  /* Asks for plait_mpi_link_tend: soon, or at once. Called from any thread, with the lock held. */
  void (*alert)(void *user, bool urgent);
  void *user;
  bool mail; /* its short messages must not wait for the receiver */

  pthread_mutex_t lock; /* over the rest */
  plait_link *side;     /* TCP, for a greeting and a farewell each way */
  plait_mpi_channel channel;
  int32_t notes_said;
  bool greeted, parting, closed;
  bool finalized, used_too_late, reported;
} plait_mpi_link;

/* How a link stands after it was tended. */
typedef struct {
  bool moved, busy; /* something happened; something is under way */
  bool listens;     /* the side link may have more to say */
  bool over;        /* MPI is not needed any more */
  bool severed, closed;
} plait_mpi_standing;

/* Takes one with `alert`, `user`, `mail`, `side` and the channel's address set. It is to be freed
 * also after a failure. */
plait_status plait_mpi_link_open(plait_mpi_link *link);
void plait_mpi_link_free(plait_mpi_link *link);

/* The side link is readable. */
void plait_mpi_link_listen(plait_mpi_link *link);
/* With `part`, the link ends even though it is still open. */
plait_mpi_standing plait_mpi_link_tend(plait_mpi_link *link, bool part);
/* True once for a link that has broken through a fault at this end. */
bool plait_mpi_link_take_fault(plait_mpi_link *link, plait_mpi_text *fault);
/* No MPI call follows. */
void plait_mpi_link_finalize(plait_mpi_link *link);

#endif
