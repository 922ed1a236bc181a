/* Makes a communicator from an MPI one. An MPI collective cannot be left, so the ranks vote before
 * each allgather and once at the end. A rank that fails on its own goes straight to its last vote,
 * which meets whichever vote the others have reached, and ends it for all. */
#include <plait/plait_mpi.h>
#include <stdio.h>

#include "mpi/error.h"
#include "mpi/net_plugin.h"

typedef struct {
  plait_plugin guest;
  MPI_Comm given;
  MPI_Comm copy; /* for the carrier, until that takes it */
  bool ended;    /* by a vote or by an error of MPI's: no collective may follow */
} founding;

static plait_mpi_text keep_error(void) {
  plait_mpi_text kept = {""};
  (void)snprintf(kept.text, sizeof kept.text, "%s", plait_last_error());
  return kept;
}

static plait_status check_collective(founding *self, const char *function, int code) {
  self->ended |= code != MPI_SUCCESS;
  return plait_mpi_check(function, code);
}

/* Gives this rank's failure, or else that of the lowest rank that has one. Losing a peer is how
 * that peer's failure looks from outside, so any other cause goes first. */
static plait_status vote(founding *self, plait_status own) {
  if (self->ended) return own;
  enum { HAS_CAUSE, LOST_PEER, CONTENT };
  int standing = own == PLAIT_OK ? CONTENT : own == PLAIT_ERR_PEER_LOST ? LOST_PEER : HAS_CAUSE;
  struct {
    int standing, rank;
  } mine = {standing, self->guest.rank}, worst;
  plait_status status = check_collective(
      self, "MPI_Allreduce", MPI_Allreduce(&mine, &worst, 1, MPI_2INT, MPI_MINLOC, self->given));
  if (status != PLAIT_OK || worst.standing == CONTENT) return status;
  struct {
    plait_status status;
    plait_mpi_text message;
  } objection = {own, keep_error()};
  status =
      check_collective(self, "MPI_Bcast",
                       MPI_Bcast(&objection, sizeof objection, MPI_BYTE, worst.rank, self->given));
  self->ended = true;
  if (status != PLAIT_OK) return status;
  if (standing == worst.standing) return own;
  return plait_fail(objection.status, "rank %d cannot make the communicator: %s", worst.rank,
                    objection.message.text);
}

static plait_status allgather(void *user, const void *mine, void *all, size_t bytes_each) {
  founding *self = user;
  plait_status status = vote(self, PLAIT_OK);
  if (status != PLAIT_OK) return status;
  return check_collective(
      self, "MPI_Allgather",
      MPI_Allgather(mine, (int)bytes_each, MPI_BYTE, all, (int)bytes_each, MPI_BYTE, self->given));
}

static plait_status open_net_plugin(void *user, uv_loop_t *loop, plait_net_plugin **carrier) {
  founding *self = user;
  plait_status status = plait_mpi_net_plugin_open(self->copy, loop, carrier);
  if (status == PLAIT_OK) self->copy = MPI_COMM_NULL;
  return status;
}

static plait_status found(founding *self, const plait_config *config, plait_comm **comm) {
  MPI_Comm_rank(self->given, &self->guest.rank);
  MPI_Comm_size(self->given, &self->guest.size);
  plait_status status = plait_mpi_check("MPI_Comm_dup", MPI_Comm_dup(self->given, &self->copy));
  if (status != PLAIT_OK) return status;
  plait_comm *made = NULL;
  status = comm ? plait_private_comm_create(config, &self->guest, &made)
                : plait_fail(PLAIT_ERR_ARGUMENT, "plait_comm_create_from_mpi: comm is NULL");
  status = vote(self, status);
  if (self->copy != MPI_COMM_NULL) MPI_Comm_free(&self->copy);
  if (status == PLAIT_OK && comm) {
    *comm = made;
    return PLAIT_OK;
  }
  plait_mpi_text cause = keep_error();
  plait_comm_destroy(made);
  return plait_fail(status, "%s", cause.text);
}

static const char *find_obstacle(MPI_Comm mpi_comm) {
  int initialized = 0, finalized = 0, inter = 0;
  MPI_Initialized(&initialized);
  if (!initialized) return "MPI is not initialised: call MPI_Init or MPI_Init_thread first";
  MPI_Finalized(&finalized);
  if (finalized) return "MPI_Finalize has been called";
  if (mpi_comm == MPI_COMM_NULL) return "mpi_comm is MPI_COMM_NULL";
  MPI_Comm_test_inter(mpi_comm, &inter);
  return inter ? "mpi_comm is an intercommunicator: join its groups with MPI_Intercomm_merge"
               : NULL;
}

plait_status plait_comm_create_from_mpi(MPI_Comm mpi_comm, const plait_config *config,
                                        plait_comm **comm) {
  if (comm) *comm = NULL;
  const char *obstacle = find_obstacle(mpi_comm);
  if (obstacle) return plait_fail(PLAIT_ERR_ARGUMENT, "%s: %s", __func__, obstacle);
  founding self = {.guest = {.version = PLAIT_VERSION,
                             .user = &self,
                             .allgather = allgather,
                             .open_net_plugin = open_net_plugin},
                   .given = mpi_comm};
  /* The copy inherits the handler that is set here. */
  MPI_Errhandler handler;
  MPI_Comm_get_errhandler(mpi_comm, &handler);
  MPI_Comm_set_errhandler(mpi_comm, MPI_ERRORS_RETURN);
  plait_status status = found(&self, config, comm);
  MPI_Comm_set_errhandler(mpi_comm, handler);
  MPI_Errhandler_free(&handler);
  return status;
}
