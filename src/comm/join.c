/* Starts up with the members of a running job, as often as it takes. */
#include "comm/join.h"

#include "base/descriptor.h"
#include "bootstrap/join/newcomer.h"
#include "comm/lifecycle.h"
#include "os/socket.h"

static plait_status be_admitted(plait_newcomer *newcomer, plait_settings settings,
                                const plait_invitation *invitation, plait_comm **admitted) {
  settings.rank = invitation->rank;
  settings.size = invitation->size;
  settings.allgather = plait_newcomer_allgather;
  settings.allgather_user = newcomer;
  plait_comm *comm = NULL;
  plait_status status = plait_comm_open_grown(&settings, NULL, &comm);
  if (status == PLAIT_OK) status = plait_newcomer_await_commit(newcomer);
  if (status == PLAIT_OK)
    *admitted = comm;
  else
    plait_comm_discard(comm);
  return status;
}

/* plait-run ends a replacement that is still waiting when the job is over. It knows one that is not
 * by a connection to this socket. */
static void notify_launcher(void) {
  const char *name = plait_variable("PLAIT_JOIN_NOTIFY");
  struct sockaddr_storage address;
  int socket = name ? plait_socket(AF_UNIX) : -1;
  if (socket >= 0)
    (void)connect(socket, (struct sockaddr *)&address,
                  plait_os_abstract_socket_address(name, &address));
  plait_close(socket);
}

static plait_status join(const plait_settings *settings, plait_comm **comm) {
  plait_newcomer newcomer;
  plait_status status = plait_newcomer_open(&newcomer, settings);
  for (bool again = status == PLAIT_OK; again; again = status == PLAIT_ERR_PEER_LOST) {
    plait_invitation invitation;
    status = plait_newcomer_await_invitation(&newcomer, &invitation);
    if (status == PLAIT_OK) status = be_admitted(&newcomer, *settings, &invitation, comm);
  }
  plait_newcomer_close(&newcomer);
  return status;
}

plait_status plait_comm_open_joined(const plait_config *config, plait_comm **comm) {
  plait_settings settings;
  plait_status status = plait_context_read_settings(config, &settings);
  if (status != PLAIT_OK) return status;
  status = join(&settings, comm);
  if (status == PLAIT_OK) {
    notify_launcher();
    /* What goes wrong now is the communicator's failure, so that all meet in its shrink. */
    (void)plait_comm_await_neighbours(*comm, settings.timeout);
  }
  plait_settings_free(&settings);
  return status;
}
