/* Creates a plait communicator from an MPI one, on all ranks or on none.
 *
 * A rank cannot leave an MPI collective that the others never enter. So the ranks vote on whether
 * to go on, with an MPI_Allreduce before each allgather and one at the end. A rank that fails goes
 * straight to its last vote. That matches whichever vote the others have reached, and stops them
 * all. */
#include <plait/plait_mpi.h>
#include <stdio.h>

#include "mpi/error.h"
#include "mpi/net_plugin.h"

typedef struct {
  plait_plugin plugin;
  MPI_Comm user_comm;
  MPI_Comm duplicate; /* of user_comm; MPI_COMM_NULL once the network plugin owns it */
  bool stopped;       /* by a vote or an MPI error, so no collective may follow */
} creation;

static plait_mpi_text copy_last_error(void) {
  plait_mpi_text kept = {""};
  (void)snprintf(kept.text, sizeof kept.text, "%s", plait_last_error());
  return kept;
}

static plait_status check_collective(creation *self, const char *function, int code) {
  self->stopped |= code != MPI_SUCCESS;
  return plait_mpi_check(function, code);
}

/* Returns this rank's failure, or else that of the lowest rank that failed. A lost peer is only a
 * symptom of that peer's own failure, so any other error is reported in preference to it. */
static plait_status vote(creation *self, plait_status own) {
  if (self->stopped) return own;
  enum { FAILED, LOST_PEER, SUCCEEDED };
  int outcome = own == PLAIT_OK ? SUCCEEDED : own == PLAIT_ERR_PEER_LOST ? LOST_PEER : FAILED;
  struct {
    int outcome, rank;
  } mine = {outcome, self->plugin.rank}, worst;
  plait_status status =
      check_collective(self, "MPI_Allreduce",
                       MPI_Allreduce(&mine, &worst, 1, MPI_2INT, MPI_MINLOC, self->user_comm));
  if (status != PLAIT_OK || worst.outcome == SUCCEEDED) return status;
  struct {
    plait_status status;
    plait_mpi_text message;
  } failure = {own, copy_last_error()};
  status =
      check_collective(self, "MPI_Bcast",
                       MPI_Bcast(&failure, sizeof failure, MPI_BYTE, worst.rank, self->user_comm));
  self->stopped = true;
  if (status != PLAIT_OK) return status;
  if (outcome == worst.outcome) return own;
  return plait_fail(failure.status, "rank %d cannot make the communicator: %s", worst.rank,
                    failure.message.text);
}

static plait_status allgather(void *user, const void *mine, void *all, size_t bytes_each) {
  creation *self = user;
  plait_status status = vote(self, PLAIT_OK);
  if (status != PLAIT_OK) return status;
  return check_collective(self, "MPI_Allgather",
                          MPI_Allgather(mine, (int)bytes_each, MPI_BYTE, all, (int)bytes_each,
                                        MPI_BYTE, self->user_comm));
}

static plait_status open_net_plugin(void *user, uv_loop_t *loop, plait_net_plugin **net_plugin) {
  creation *self = user;
  plait_status status = plait_mpi_net_plugin_open(self->duplicate, loop, net_plugin);
  if (status == PLAIT_OK) self->duplicate = MPI_COMM_NULL;
  return status;
}

static plait_status create(creation *self, const plait_config *config, plait_comm **comm) {
  MPI_Comm_rank(self->user_comm, &self->plugin.rank);
  MPI_Comm_size(self->user_comm, &self->plugin.size);
  plait_status status =
      plait_mpi_check("MPI_Comm_dup", MPI_Comm_dup(self->user_comm, &self->duplicate));
  if (status != PLAIT_OK) return status;
  plait_comm *made = NULL;
  status = comm ? plait_private_comm_create(config, &self->plugin, &made)
                : plait_fail(PLAIT_ERR_ARGUMENT, "plait_comm_create_from_mpi: comm is NULL");
  status = vote(self, status);
  if (self->duplicate != MPI_COMM_NULL) MPI_Comm_free(&self->duplicate);
  if (status == PLAIT_OK && comm) {
    *comm = made;
    return PLAIT_OK;
  }
  plait_mpi_text cause = copy_last_error();
  plait_comm_destroy(made);
  return plait_fail(status, "%s", cause.text);
}

static const char *find_argument_error(MPI_Comm mpi_comm) {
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
  const char *error = find_argument_error(mpi_comm);
  if (error) return plait_fail(PLAIT_ERR_ARGUMENT, "%s: %s", __func__, error);
  creation self = {.plugin = {.version = PLAIT_VERSION,
                              .user = &self,
                              .allgather = allgather,
                              .open_net_plugin = open_net_plugin},
                   .user_comm = mpi_comm};
  /* The duplicate inherits the error handler that is set here. */
  MPI_Errhandler handler;
  MPI_Comm_get_errhandler(mpi_comm, &handler);
  MPI_Comm_set_errhandler(mpi_comm, MPI_ERRORS_RETURN);
  plait_status status = create(&self, config, comm);
  MPI_Comm_set_errhandler(mpi_comm, handler);
  MPI_Errhandler_free(&handler);
  return status;
}
